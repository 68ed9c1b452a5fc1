"""What a burn could not see: readings that are missing, and memory that was not free."""

from collections.abc import Iterator

from ..record import GpuRecord, Record
from .finding import RESET_AND_RETEST, Finding, Severity
from .limits import Limits

_MISSED_SAMPLES = 0.1  # a call fails now and then on a healthy card
_ALWAYS_TAKEN_BYTES = 2 * 2**30  # by the driver, a context and perhaps a desktop


def not_read(gpu: GpuRecord, _: Limits) -> Iterator[Finding]:
    """Without the essential readings, throttling or heat could hide."""
    telemetry, before = gpu.telemetry, gpu.before
    essential = {
        "clock events": telemetry.clock_events,
        "core temperature": telemetry.core_c,
        "temperature limit": gpu.identity.core_limit_c,
    }
    others = {
        "memory temperature": telemetry.memory_c,
        "power": telemetry.power_w,
        "clocks": telemetry.sm_clock_mhz,
        "ECC errors": before.ecc_uncorrected,
        "remapped rows": before.remap_pending,
        "PCIe link": before.pcie_width,
        "Xids": gpu.xids,
    }
    missing = [name for name, value in (essential | others).items() if value is None]
    if missing and gpu.loaded_s:
        severity: Severity = "warn" if missing[0] in essential else "info"
        message = f"could not be read, and not judged: {', '.join(missing)}"
        yield Finding("not_read", severity, gpu.identity.index, message)


def stopped_reading(gpu: GpuRecord, _: Limits) -> Iterator[Finding]:
    """A reading that the card gave when idle, and no longer gave under load."""
    index, telemetry = gpu.identity.index, gpu.telemetry
    for part, trace in (("core", telemetry.core_c), ("memory", telemetry.memory_c)):
        missed = telemetry.samples - trace.stats.count if trace else 0
        if missed > max(1, _MISSED_SAMPLES * telemetry.samples):
            message = (
                f"the {part} temperature is missing in {missed} of {telemetry.samples} samples"
            )
            yield Finding("not_read", "incomplete", index, message, RESET_AND_RETEST)
    gone = [
        name
        for name, value in vars(gpu.before).items()
        if value is not None and gpu.after and getattr(gpu.after, name) is None
    ]
    if gone:
        message = f"could be read before the load, but not after it: {', '.join(gone)}"
        yield Finding("not_read", "warn", index, message, RESET_AND_RETEST)


def memory_shortfall(record: Record, limits: Limits) -> Iterator[Finding]:
    """NVML does not always name the process that holds a GPU's memory."""
    for gpu in () if record.simulated else record.gpus:
        total = gpu.identity.memory_bytes or 0
        free = min((stage.workload.free_bytes for stage in gpu.stages), default=total)
        needed = min(total * limits.free_memory_percent / 100, total - _ALWAYS_TAKEN_BYTES)
        if free < needed:
            message = f"only {free / 2**30:.1f} of its {total / 2**30:.1f} GiB were free to test"
            advice = "End what holds its memory, and run again."
            yield Finding("busy", "incomplete", gpu.identity.index, message, advice, free, needed)
