"""What happened when, and the kernel's own words for it."""

from ..model.record import Record
from ..report.events import Event, clock_speed, events, last_second
from ..report.wording import printable, table, utc


def timeline(record: Record) -> list[str]:
    if record.started_at is None:
        return [printable(f"No burn began: {problem.detail}") for problem in record.problems]
    end = "the record breaks off" if record.state == "running" else f"the run is {record.state}"
    entries = [Event(0.0, None, "the run begins"), Event(last_second(record), None, end)]
    entries += [
        Event(stage.began_at_s, gpu.identity.index, f"{stage.workload.name} begins")
        for gpu in record.gpus
        for stage in gpu.stages
        if stage.began_at_s is not None
    ]
    rows = [
        (utc(record.started_at + e.at_s / clock_speed(record)), f"{e.at_s:.1f}", e.where, e.what)
        for e in sorted(entries + events(record), key=lambda entry: entry.at_s)
    ]
    return table([("UTC", "SECOND", "WHERE", "WHAT"), *rows])


def kernel_lines(record: Record) -> list[str]:
    log = record.kernel_log
    if log is None or log.unreadable:
        return [printable(f"# The kernel log was not read: {log.unreadable if log else 'no burn'}")]
    lines = []
    for title, logged in (("Before the run", log.earlier), ("During the run", log.events)):
        lines.append(f"# {title}{': nothing' * (not logged)}")
        for event in logged:
            lines += map(printable, event.lines)
            lines += [f"# {event.count} times in all"] * (event.count > 1)
    return lines + ["# The log was flooded, and some lines were not read"] * log.has_gaps
