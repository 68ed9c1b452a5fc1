"""How much of a GPU's memory a stage gets, and whether its work fits in that."""

from dataclasses import dataclass

from ..engines import Device
from ..errors import UsageError
from ..numerics.operands import Shape
from ..numerics.precision import Precision
from ..plan.model import MemoryAmount

MIB = 2**20

_SIZES = (8192, 4096, 2048, 1024)  # the first is tuned; the others are for little memory
_FEWEST_SLOTS = 4
_ALIGNMENT_BYTES = MIB


def memory_budget(amount: MemoryAmount, device: Device) -> int:
    if amount.size_bytes is None:
        return min(int(amount.share * device.free_bytes), device.usable_bytes)
    if amount.size_bytes > device.usable_bytes:
        raise UsageError(
            f"{amount} of memory were asked for, but {device.free_bytes // MIB} MiB are free, "
            f"of which a stage can use {device.usable_bytes // MIB} MiB"
        )
    return amount.size_bytes


def too_little(what: str, needed: int, amount: MemoryAmount, device: Device) -> UsageError:
    return UsageError(
        f"{what} needs {-(-needed // MIB)} MiB of memory, but gets "
        f"{memory_budget(amount, device) // MIB} MiB of the {device.free_bytes // MIB} MiB that "
        "are free"
    )


@dataclass(frozen=True)
class RingPlan:
    shape: Shape
    slots: int
    slot_bytes: int
    tuned: bool


def plan_ring(
    precision: Precision,
    size: int | None,
    inner: int,
    pairs: int,
    amount: MemoryAmount,
    device: Device,
) -> RingPlan:
    """With no size given, the largest that fits."""
    budget = memory_budget(amount, device)
    for shape in (Shape(each, inner) for each in ((size,) if size else _SIZES)):
        # A rotation is an offset into the left operand, which has spare rows for it.
        rows = pairs * (2 * shape.size + shape.period)
        fixed = rows * inner * precision.operand_bytes + _ALIGNMENT_BYTES
        slot_bytes = shape.size**2 * precision.result_bytes
        needed = fixed + _FEWEST_SLOTS * slot_bytes
        if needed <= budget:
            tuned = (shape.size, inner) == (_SIZES[0], precision.inner)
            return RingPlan(shape, (budget - fixed) // slot_bytes, slot_bytes, tuned)
    raise too_little(f"size {shape.size} in {precision.name}", needed, amount, device)
