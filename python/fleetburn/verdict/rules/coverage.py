"""Reports what a burn could not test: missing readings, memory that was in use, and idle SMs."""

from collections import defaultdict
from collections.abc import Iterator

from ...model.finding import RESET_AND_RETEST, Advice, Finding
from ...model.limits import Limits
from ...model.record import GpuRecord, Record, Unread

_MISSED_SAMPLES = 0.1  # the allowed fraction; a call fails now and then on a healthy card
_ALWAYS_TAKEN_BYTES = 2 * 2**30  # by the driver, a context and perhaps a desktop
_STOP_PROCESS = Advice("retest", "Stop the process that holds the GPU's memory, and run again.")
_FREE_NUMA_NODE = Advice(
    "retest",
    "Drop the page cache, empty any tmpfs, stop what else holds the GPU's memory, and run again.",
)
_REASONS: dict[Unread, str] = {
    "unsupported": "this card does not report them",
    "old_driver": "this driver is too old to report them",
    "no_permission": "only root may read them",
    "failed": "NVML failed to read them",
}
_NAMES = {
    "event_bits": "clock events",
    "core_c": "core temperature",
    "core_limit_c": "temperature limit",
    "memory_c": "memory temperature",
    "power_w": "power",
    "sm_clock_mhz": "clocks",
    "xids": "NVML's Xids",
    "ecc_uncorrected": "ECC errors",
    "remap_pending": "remapped rows",
    "retired_pages": "retired pages",
    "repair_pending": "pending repairs",
    "recovery_action": "recovery action",
    "inforom_corrupt": "InfoROM",
    "pcie_width": "PCIe link",
    "pcie_generation": "PCIe generation",
    "pcie_replays": "PCIe replays",
    "pcie_corrected": "PCIe errors",
    "nvlinks_up": "NVLinks",
    "nvlink_uncorrected": "uncorrected NVLink errors",
    "fabric_health_mask": "fabric health",
    "c2c_links_up": "C2C links",
    "c2c_errors": "C2C errors",
    "processes": "other processes",
}
_BLACKWELL = 100


def not_read(gpu: GpuRecord, _: Limits) -> Iterator[Finding]:
    """Report missing readings. Without an essential one, throttling or heat could go unseen."""
    telemetry, before = gpu.telemetry, gpu.before
    essential = {
        "event_bits": telemetry.clock_events,
        "core_c": telemetry.core_c,
        "core_limit_c": gpu.identity.core_limit_c or telemetry.lowest_margin_c,
    }
    usual = {
        "memory_c": telemetry.memory_c,
        "power_w": telemetry.power_w,
        "sm_clock_mhz": telemetry.sm_clock_mhz,
        "ecc_uncorrected": before.ecc_uncorrected,
        "remap_pending": before.remap_pending if before.retired_pages is None else 0,
        "pcie_width": before.pcie_width,
        "pcie_generation": before.pcie_generation,
        "xids": gpu.xids,
    }
    if before.nvlinks_up and (gpu.identity.capability or 0) >= _BLACKWELL:
        usual["nvlink_uncorrected"] = before.nvlink_uncorrected
        usual["fabric_health_mask"] = before.fabric_health_mask if before.fabric_ready else 0
    if gpu.identity.c2c_gbs:
        usual["c2c_errors"] = before.c2c_errors
    if not (gpu.loaded_s or gpu.after):
        return
    missing = [name for name, value in (essential | usual).items() if value is None]
    # An unsupported reading is normal. One lost to an old driver or a failed call is reported.
    missing += [
        name
        for name, reason in before.unread.items()
        if reason in ("old_driver", "failed") and name in _NAMES and not _was_read_later(gpu, name)
    ]
    by_reason: dict[Unread, list[str]] = defaultdict(list)
    for name in dict.fromkeys(missing):
        by_reason[before.unread.get(name, "unsupported")].append(name)
    for reason, names in by_reason.items():
        may_hide_fault = any(
            name in essential or (reason == "failed" and name in usual) for name in names
        )
        listed = ", ".join(_NAMES[name] for name in names)
        message = f"readings not checked, because {_REASONS[reason]}: {listed}"
        yield Finding.of(
            "not_read", "warn" if may_hide_fault else "info", gpu.identity.index, message
        )


def _was_read_later(gpu: GpuRecord, name: str) -> bool:
    return gpu.after is not None and name not in gpu.after.unread


def stopped_reading(gpu: GpuRecord, _: Limits) -> Iterator[Finding]:
    """Report readings that the card gave at first, and then stopped giving."""
    index, telemetry = gpu.identity.index, gpu.telemetry
    counts = {
        "core_c": telemetry.core_c and telemetry.core_c.stats.count,
        "memory_c": telemetry.memory_c and telemetry.memory_c.stats.count,
        "event_bits": telemetry.clock_event_samples,
    }
    for name, count in counts.items():
        missed = telemetry.samples - count if count else 0
        if missed > max(1, _MISSED_SAMPLES * telemetry.samples):
            message = f"{missed} of {telemetry.samples} samples have no {_NAMES[name]} reading"
            yield Finding.of("not_read", "incomplete", index, message, RESET_AND_RETEST)
    gone = [
        name
        for name, value in vars(gpu.before).items()
        if value is not None and gpu.after and getattr(gpu.after, name) is None
        if name != "event_bits"  # the samples have these too, and are counted above
    ]
    only_margin = telemetry.lowest_margin_c is not None and not gpu.identity.core_limit_c
    if only_margin and gpu.after and "margin_c" in gpu.after.unread:
        gone.append("margin_c")
    if gone:
        message = f"readings that worked before the load, but not after it: {', '.join(gone)}"
        yield Finding.of("not_read", "warn", index, message, RESET_AND_RETEST)


def memory_shortfall(record: Record, limits: Limits) -> Iterator[Finding]:
    """Report a GPU with little free memory. NVML does not always name the process that holds it."""
    for gpu in () if record.simulated else record.gpus:
        total = gpu.identity.memory_bytes or 0
        # Only stages that fill memory count: peer copies take room on each other's GPUs.
        filling = (stage.workload for stage in gpu.stages if stage.workload.covered_bytes > 0)
        free = min((workload.free_bytes for workload in filling), default=total)
        percent = limits.for_model(gpu.identity.name).free_memory_percent
        needed = min(total * percent / 100, total - _ALWAYS_TAKEN_BYTES)
        if free >= needed:
            continue
        index = gpu.identity.index
        message = f"only {free / 2**30:.1f} of {total / 2**30:.1f} GiB of GPU memory were free"
        if gpu.identity.c2c_gbs:
            message += ", so the rest was not tested; Linux also uses a superchip's GPU memory"
            yield Finding.of("not_run", "warn", index, message, _FREE_NUMA_NODE, free, needed)
        else:
            yield Finding.of("busy", "incomplete", index, message, _STOP_PROCESS, free, needed)


def idle_multiprocessors(gpu: GpuRecord, _: Limits) -> Iterator[Finding]:
    for stage in gpu.stages:
        seen, count = stage.multiprocessors_seen, stage.workload.multiprocessors
        if stage.finished and not stage.wrong and seen is not None and seen < count:
            message = f"{stage.workload.name} ran on only {seen} of {count} SMs"
            advice = Advice(
                "fix_software", "Turn off MPS or whatever else reserves SMs, and run again."
            )
            yield Finding.of(
                "not_run", "incomplete", gpu.identity.index, message, advice, seen, count
            )
            return
