"""What NVML's counters and states say of a GPU: memory errors, remaps, Xids and its power limit."""

from collections.abc import Iterator

from ..record import GpuRecord
from .finding import RESEAT, RESET_AND_RETEST, Finding, Severity
from .limits import Limits

_WATCH = "Retest, and watch whether it repeats."
_XID_CLASSES: tuple[tuple[set[int], Severity, str, str], ...] = (
    ({54, 64, 74, 79, 136, 143}, "fail", "a hardware fault", RESEAT),
    (
        {46, 48, 62, 63, 94, 95, 109, 110, 119, 120, 140, 155, 156, 158},
        "fail",
        "a fault that needs a reset",
        RESET_AND_RETEST,
    ),
    # A busy GPU is never burned, so the program that faulted was the burn.
    ({13, 31, 32, 43, 68, 69, 137}, "fail", "the burn faulted on it", RESET_AND_RETEST),
    ({45, 154}, "info", "it follows another event", ""),
)
_OTHER_XID: tuple[Severity, str, str] = ("warn", "see the kernel log", _WATCH)


def _moments(gpu: GpuRecord, name: str) -> list[float]:
    """The values of a reading, in order of time, where it could be read."""
    values = (getattr(health, name) for health in (gpu.before, gpu.under_load, gpu.after) if health)
    return [value for value in values if value is not None]


def growth(gpu: GpuRecord, counter: str) -> float:
    values = _moments(gpu, counter)
    return max(values) - values[0] if values else 0


def ecc(gpu: GpuRecord, _: Limits) -> Iterator[Finding]:
    index = gpu.identity.index
    if new := growth(gpu, "ecc_uncorrected"):
        message = f"new uncorrected memory errors: {new}"
        yield Finding("ecc", "fail", index, message, RESET_AND_RETEST, new, 0)
    if new := growth(gpu, "ecc_corrected"):
        yield Finding("ecc", "warn", index, f"new corrected memory errors: {new}", _WATCH, new, 0)
    corrected, uncorrected = gpu.before.ecc_corrected, gpu.before.ecc_uncorrected
    if corrected or uncorrected:
        message = f"memory errors before this run: {corrected} corrected, {uncorrected} uncorrected"
        yield Finding("ecc", "info", index, message)


def states(gpu: GpuRecord, _: Limits) -> Iterator[Finding]:
    for name, code, message, advice in (
        ("remap_failed", "row_remap", "a memory row could not be remapped", "Return it."),
        ("remap_pending", "row_remap", "a memory row waits to be remapped", RESET_AND_RETEST),
        ("recovery_action", "reset_required", "the driver asks for a reset", RESET_AND_RETEST),
    ):
        if any(_moments(gpu, name)):
            yield Finding(code, "fail", gpu.identity.index, message, advice)


def xid(gpu: GpuRecord, _: Limits) -> Iterator[Finding]:
    for event in gpu.xids or ():
        severity, meaning, advice = next(
            (known[1:] for known in _XID_CLASSES if event.code in known[0]), _OTHER_XID
        )
        times = f", {event.count} times" if event.count > 1 else ""
        message = f"Xid {event.code}, {event.first_at_s:.0f} s into the run{times}: {meaning}"
        yield Finding("xid", severity, gpu.identity.index, message, advice)


def power_limit(gpu: GpuRecord, _: Limits) -> Iterator[Finding]:
    lowest = min(_moments(gpu, "power_limit_w"), default=None)
    default = gpu.identity.default_power_limit_w
    if lowest is not None and default and lowest < default:
        message = f"its power limit is {lowest:g} W, under the default of {default:g} W"
        advice = "If that is not meant, restore it with nvidia-smi -pl and retest."
        yield Finding("power_limit", "warn", gpu.identity.index, message, advice, lowest, default)
