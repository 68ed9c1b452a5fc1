"""What happened on a host and when, for its timeline and its charts."""

from collections.abc import Iterator
from dataclasses import dataclass

from ..model.record import LINK_STATES, GpuRecord, KernelEvent, Record
from ..verdict.rules.event_catalog import name_of
from ..verdict.rules.events import as_event, gpus_behind
from ..verdict.rules.thermal import slowdown_name


@dataclass(frozen=True)
class Event:
    at_s: float
    gpu: int | None
    what: str
    address: str | None = None  # of the device that the kernel log names
    lines: tuple[str, ...] = ()  # the kernel's own words
    until_s: float | None = None  # when a slowdown was last seen

    @property
    def where(self) -> str:
        return (self.address or "host") if self.gpu is None else f"GPU {self.gpu}"


def clock_speed(record: Record) -> float:
    """A simulated host's clock runs faster than the time of day."""
    return (record.plan.simulation.speed if record.plan and record.plan.simulation else 1) or 1


def last_second(record: Record) -> float:
    if record.started_at is None:
        return 0.0
    ended_at = record.ended_at or record.saved_at or record.started_at
    return (ended_at - record.started_at) * clock_speed(record)


def events(record: Record) -> list[Event]:
    """All but the beginnings of stages, the earliest first."""
    found = [*_problems(record), *(event for gpu in record.gpus for event in _of_gpu(gpu))]
    for logged in record.kernel_log.events if record.kernel_log else ():
        gpus = gpus_behind(logged, record)
        index = gpus[0].identity.index if len(gpus) == 1 else None
        found += _repeats(logged, index, "the kernel log")
    return sorted(found, key=lambda event: event.at_s)


def reading(name: str, value: float) -> str:
    return f"{int(value):#x}" if name == "nvlinks_up" else f"{value:.15g}"


def _problems(record: Record) -> Iterator[Event]:
    for problem in record.problems:
        at_s = problem.at_s
        if at_s is None:
            at_s = last_second(record) if problem.kind in ("rebooted", "host_lost", "disk") else 0.0
        yield Event(at_s, problem.gpu, f"{problem.kind.replace('_', ' ')}: {problem.detail}")


def _of_gpu(gpu: GpuRecord) -> Iterator[Event]:
    index = gpu.identity.index
    for stage in gpu.stages:
        if stage.first_wrong_at_s is not None:
            what = f"the first of {stage.wrong} wrong results is found"
            yield Event(stage.first_wrong_at_s, index, what)
    for xid in gpu.xids or ():
        yield from _repeats(as_event(xid), index, "NVML")
    for slowdown in gpu.telemetry.clock_events or ():
        first_s, last_s = slowdown.first_at_s, slowdown.last_at_s
        if (name := slowdown_name(slowdown)) and first_s is not None and last_s is not None:
            yield Event(first_s, index, f"{name} begins", until_s=last_s)
            yield Event(last_s, index, f"{name} is last seen, after {slowdown.seconds:g} s in all")
    for name, history in gpu.history.items():
        # A link's history begins with its state under load, which is no news if it stayed so.
        if len(history.changes) > 1 or name not in LINK_STATES:
            for change in history.changes:
                yield Event(change.at_s, index, f"{name} is {reading(name, change.value)}")


def _repeats(event: KernelEvent, gpu: int | None, source: str) -> Iterator[Event]:
    what = f"{name_of(event)}, from {source}"
    yield Event(event.first_at_s or 0.0, gpu, what, event.address, event.lines)
    if event.count > 1 and event.last_at_s is not None:
        what += f", for the last of {event.count} times"
        yield Event(event.last_at_s, gpu, what, event.address)
