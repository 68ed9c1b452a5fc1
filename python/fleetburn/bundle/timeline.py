"""What happened when, and the kernel's own words for it."""

from collections.abc import Iterator

from ..record import LINK_STATES, GpuRecord, KernelEvent, Record
from ..report.text import table
from ..report.wording import printable, utc
from ..verdict.events import as_event, gpus_behind
from ..verdict.meanings import name_of
from ..verdict.thermal import slowdown_name
from .tables import reading

_Entry = tuple[float | None, str]  # seconds into the run, and what happened


def timeline(record: Record) -> list[str]:
    if record.started_at is None:
        return [printable(f"No burn began: {problem.detail}") for problem in record.problems]
    # A simulated host's clock runs faster than the time of day.
    speed = record.plan.simulation.speed if record.plan and record.plan.simulation else 1
    last_s = ((record.ended_at or record.saved_at or record.started_at) - record.started_at) * speed
    end = "the record breaks off" if record.state == "running" else f"the run is {record.state}"
    entries = [(0.0, "host", "the run begins"), (last_s, "host", end)]
    for problem in record.problems:
        at_s = problem.at_s
        if at_s is None:
            at_s = last_s if problem.kind in ("rebooted", "host_lost", "disk") else 0.0
        who = "host" if problem.gpu is None else f"GPU {problem.gpu}"
        entries.append((at_s, who, f"{problem.kind.replace('_', ' ')}: {problem.detail}"))
    for gpu in record.gpus:
        who = f"GPU {gpu.identity.index}"
        entries += [(at_s, who, what) for at_s, what in _of_gpu(gpu) if at_s is not None]
    for event in record.kernel_log.events if record.kernel_log else ():
        gpus = gpus_behind(event, record)
        who = f"GPU {gpus[0].identity.index}" if len(gpus) == 1 else event.address or "host"
        entries += [(at_s or 0.0, who, what) for at_s, what in _repeats(event, "the kernel log")]
    entries.sort(key=lambda entry: entry[0])
    rows = [
        (utc(record.started_at + at_s / (speed or 1)), f"{at_s:.1f}", who, what)
        for at_s, who, what in entries
    ]
    return table([("UTC", "SECOND", "WHERE", "WHAT"), *rows])


def _of_gpu(gpu: GpuRecord) -> Iterator[_Entry]:
    for stage in gpu.stages:
        yield stage.began_at_s, f"{stage.workload.name} begins"
        yield stage.first_wrong_at_s, f"the first of {stage.wrong} wrong results is found"
    for xid in gpu.xids or ():
        yield from _repeats(as_event(xid), "NVML")
    for slowdown in gpu.telemetry.clock_events or ():
        if name := slowdown_name(slowdown):
            yield slowdown.first_at_s, f"{name} begins"
            yield slowdown.last_at_s, f"{name} is last seen, after {slowdown.seconds:g} s in all"
    for name, history in gpu.history.items():
        # A link's history begins with its state under load, which is no news if it stayed so.
        if len(history.changes) > 1 or name not in LINK_STATES:
            yield from ((c.at_s, f"{name} is {reading(name, c.value)}") for c in history.changes)


def _repeats(event: KernelEvent, source: str) -> Iterator[_Entry]:
    yield event.first_at_s, f"{name_of(event)}, from {source}"
    if event.count > 1:
        yield (
            event.last_at_s,
            f"{name_of(event)}, from {source}, for the last of {event.count} times",
        )


def kernel_lines(record: Record) -> list[str]:
    log = record.kernel_log
    if log is None or log.unreadable:
        return [printable(f"# The kernel log was not read: {log.unreadable if log else 'no burn'}")]
    lines = []
    for title, events in (("Before the run", log.earlier), ("During the run", log.events)):
        lines.append(f"# {title}{': nothing' * (not events)}")
        for event in events:
            lines += map(printable, event.lines)
            lines += [f"# {event.count} times in all"] * (event.count > 1)
    return lines + ["# The log was flooded, and some lines were not read"] * log.has_gaps
