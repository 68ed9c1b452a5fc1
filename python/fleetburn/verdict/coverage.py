"""What a burn could not see: readings that are missing, memory that was not free, idle SMs."""

from collections.abc import Iterator

from ..record import GpuRecord, Record, StageResult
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
        free = min((s.workload.free_bytes for s in gpu.stages if _takes_memory(s)), default=total)
        needed = min(total * limits.free_memory_percent / 100, total - _ALWAYS_TAKEN_BYTES)
        if free < needed:
            message = f"only {free / 2**30:.1f} of its {total / 2**30:.1f} GiB were free to test"
            advice = "End what holds its memory, and run again."
            yield Finding("busy", "incomplete", gpu.identity.index, message, advice, free, needed)


def idle_multiprocessors(gpu: GpuRecord, _: Limits) -> Iterator[Finding]:
    for stage in gpu.stages:
        seen, count = stage.multiprocessors_seen, stage.workload.multiprocessors
        if stage.finished and not stage.wrong and seen is not None and seen < count:
            message = f"{stage.workload.name} ran on only {seen} of its {count} SMs"
            advice = "Turn off MPS or whatever else reserves SMs, and run again."
            yield Finding("not_run", "incomplete", gpu.identity.index, message, advice, seen, count)
            return


def _takes_memory(stage: StageResult) -> bool:
    # Not the others: workers that copy to their peers take room on each other's GPUs.
    return stage.workload.covered_bytes > 0
