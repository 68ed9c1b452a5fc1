"""Decides how much of a GPU's memory a stage gets."""

from ..backends.device import Device
from ..errors import UsageError
from ..model.memory_amount import MemoryAmount

MIB = 2**20


def memory_budget(amount: MemoryAmount, device: Device) -> int:
    if amount.size_bytes is None:
        return min(int(amount.share * device.free_bytes), device.usable_bytes)
    if amount.size_bytes > device.usable_bytes:
        raise UsageError(
            f"{amount} of memory were asked for, but {device.free_bytes // MIB} MiB are free, "
            f"of which a stage can use {device.usable_bytes // MIB} MiB"
        )
    return amount.size_bytes


def too_little_memory(what: str, needed: int, amount: MemoryAmount, device: Device) -> UsageError:
    return UsageError(
        f"{what} needs {-(-needed // MIB)} MiB of memory, but gets "
        f"{memory_budget(amount, device) // MIB} MiB of the {device.free_bytes // MIB} MiB that "
        "are free"
    )
