"""What the controller knows of each host's job between sweeps, and when to sweep again."""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from ...python.fleetburn.progress import Progress
from ...python.fleetburn.report.wording import SIMULATED, clock_time, printable

_PREPARATION_S = 4.0  # what a host needs between the start of its job and of its load
_CALL_S, _CONTROLLER_S = 2.0, 0.2  # for one module call; twice what is usual
_SWEEPS_A_RUN = 6
_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S = 5.0, 60.0
_MOST_SWEEPS = 4000  # each hundred nests Ansible's includes one deeper
_RECORD_EVERY_S = 300
_TROUBLED_SHOWN = 5


@dataclass(frozen=True)
class JobState:
    """Times are the controller's."""

    status: Literal["preparing", "burning", "not answering", "ended"]
    ends_at: float
    silent_since: float = 0.0
    advanced_at: float = 0.0  # the last answer that showed the supervisor alive
    simulated: bool = False
    progress: Progress | None = None
    # When an unfinished record was last brought home: it is all that a lost host leaves.
    record_at: float | None = None
    troubled_in_record: int = 0

    @property
    def troubled(self) -> int:
        return sum(gpu.troubled for gpu in self.progress.gpus) if self.progress else 0

    def wants_record(self, now: float) -> bool:
        stale = self.record_at is None or now > self.record_at + _RECORD_EVERY_S
        return stale or self.troubled > self.troubled_in_record


def start_lead_s(hosts: int, forks: int) -> float:
    """Long enough to start every job before the first load begins."""
    if hosts == 1:
        return 0.0
    return _PREPARATION_S + _CALL_S * math.ceil(hosts / forks) + _CONTROLLER_S * hosts


def planned_end(start_at: float, now: float, duration_s: float) -> float:
    return max(start_at, now + _PREPARATION_S / 2) + duration_s


def interval_s(duration_s: float, host_timeout_s: float, wanted_s: float | None) -> float:
    usual_s = min(max(duration_s / _SWEEPS_A_RUN, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)
    shortest_s = (duration_s + host_timeout_s) / _MOST_SWEEPS
    return max(usual_s if wanted_s is None else wanted_s, shortest_s)


def seconds_left(jobs: Mapping[str, JobState], now: float) -> float:
    return max([0.0, *(job.ends_at - now for job in jobs.values() if job.status != "ended")])


def sweeps_left(jobs: Mapping[str, JobState], now: float, pause_s: float) -> int:
    """A guess that errs low. For a host that is overdue, it grows with the wait."""
    waits_s = [abs(job.ends_at - now) for job in jobs.values() if job.status != "ended"]
    return max(1, math.floor(max(waits_s) / pause_s))


def progress_line(jobs: Mapping[str, JobState], now: float) -> str:
    statuses = Counter(job.status for job in jobs.values())
    parts = [
        f"{clock_time(seconds_left(jobs, now))} left",
        "hosts: " + ", ".join(f"{count} {status}" for status, count in statuses.items()),
    ]
    gpus = [
        (f"{host} GPU {gpu.index}", gpu)
        for host, job in jobs.items()
        if job.progress and job.status == "burning"
        for gpu in job.progress.gpus
    ]
    # Hosts drift apart by a moment, and only rates of one stage compare.
    for stage, _ in Counter(gpu.status for _, gpu in gpus if gpu.rate is not None).most_common(1):
        rates = [
            (g.rate, g.unit, name) for name, g in gpus if g.status == stage and g.rate is not None
        ]
        parts.append("{}: slowest {:.1f} {} ({})".format(stage, *min(rates)))
    if heat := [(gpu.core_c, name) for name, gpu in gpus if gpu.core_c is not None]:
        parts.append("hottest {:.0f} C ({})".format(*max(heat)))
    troubled = [
        f"{name} ({'wrong results' if gpu.wrong else gpu.status})"
        for name, gpu in gpus
        if gpu.troubled
    ]
    if troubled:
        more = len(troubled) - _TROUBLED_SHOWN
        parts.append(
            f"in trouble: {', '.join(troubled[:_TROUBLED_SHOWN])}"
            + f" and {more} more" * (more > 0)
        )
    if any(job.simulated for job in jobs.values()):
        parts.append(SIMULATED.partition(":")[0])
    return printable("; ".join(parts))
