"""Chooses the size of the products, and of the ring that holds them."""

from dataclasses import dataclass

from ...backends.device import Device
from ...errors import UsageError
from ...model.memory_amount import MemoryAmount
from ..budget import MIB, memory_budget, too_little_memory
from .operands import Shape
from .precision import Precision

# The first size is the tuned one. The others are for slow cards, or when memory is short.
_SIZES = (8192, 4096, 2048, 1024)
_LONG_PRODUCT_S = 1
_LONGEST_PRODUCT_S = 12  # much longer would look like a hang
_LOW_CLOCK_HZ = 1.3e9
_MIN_SLOTS = 4
_ALIGNMENT_BYTES = MIB
_SIMULATED_SHAPE = Shape(size=32, inner=64, period=7)


def computed_shape(planned: Shape, device: Device) -> Shape:
    return _SIMULATED_SHAPE if device.is_simulated else planned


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
    """Plan the ring. If no size is given, use the largest that fits and is quick to compute."""
    budget = memory_budget(amount, device)
    shapes = [Shape(each, inner) for each in ((size,) if size else _SIZES)]
    if size and (seconds := _product_s(shapes[0], precision, device)) > _LONGEST_PRODUCT_S:
        raise UsageError(
            f"one product of size {size} in {precision.name} would take about {seconds:.0f} s on "
            f"this GPU; the limit is {_LONGEST_PRODUCT_S} s"
        )
    quick = [each for each in shapes if _product_s(each, precision, device) <= _LONG_PRODUCT_S]
    for shape in quick or shapes[-1:]:
        # A rotation is an offset into the left operand, which has spare rows for it.
        rows = pairs * (2 * shape.size + shape.period)
        fixed = rows * inner * precision.operand_bytes + _ALIGNMENT_BYTES
        slot_bytes = shape.size**2 * precision.result_bytes
        needed = fixed + _MIN_SLOTS * slot_bytes
        if needed <= budget:
            tuned = (shape.size, inner) == (_SIZES[0], precision.inner)
            return RingPlan(shape, (budget - fixed) // slot_bytes, slot_bytes, tuned)
    raise too_little_memory(f"size {shape.size} in {precision.name}", needed, amount, device)


def _product_s(shape: Shape, precision: Precision, device: Device) -> float:
    """Estimate a product's time on the weakest SMs. A timing could differ between equal GPUs."""
    per_clock = {"fp64": 128 if device.has_fast_fp64 else 4, "fp32": 128}.get(precision.name, 512)
    return shape.operations / (per_clock * device.multiprocessors * _LOW_CLOCK_HZ)
