"""When each host starts its load, and when the fleet is swept again."""

import math
from collections.abc import Sequence

from .state import JobState

# Between the start of a job and of its load. Real libraries may come from a cold disk.
_PREPARATION_S, _SIMULATED_PREPARATION_S = 20.0, 4.0
_CALL_S, _CONTROLLER_S = 2.0, 0.2  # for one module call; twice what is usual
_RAMP_STEP_S, _RAMP_SHARE = 10.0, 0.25
_SWEEPS_A_RUN = 6
_SHORTEST_INTERVAL_S, _LONGEST_INTERVAL_S = 5.0, 60.0
_MOST_SWEEPS = 4000  # each hundred nests Ansible's includes one deeper


def start_lead_s(calls_s: Sequence[float], forks: int, simulated: bool) -> float:
    """Long enough to start every job first. `calls_s`: how long each host took to answer."""
    hosts = len(calls_s)
    if hosts <= 1:
        return 0.0
    usual_s = _CALL_S * math.ceil(hosts / forks) + _CONTROLLER_S * hosts
    measured_s = 1.5 * max(sum(calls_s) / forks, *calls_s)
    return (_SIMULATED_PREPARATION_S if simulated else _PREPARATION_S) + max(usual_s, measured_s)


def ramp_step_s(groups: int, duration_s: float) -> float:
    """Short enough for the whole fleet to burn together for most of the time."""
    return min(_RAMP_STEP_S, _RAMP_SHARE * duration_s / max(groups - 1, 1))


def planned_end(start_at: float, now: float, duration_s: float) -> float:
    return max(start_at, now + _SIMULATED_PREPARATION_S / 2) + duration_s


def interval_s(jobs: Sequence[JobState]) -> float:
    settings = jobs[0].settings
    duration_s = max(job.settings.plan.real_duration_s for job in jobs)
    usual_s = min(max(duration_s / _SWEEPS_A_RUN, _SHORTEST_INTERVAL_S), _LONGEST_INTERVAL_S)
    shortest_s = (duration_s + settings.host_timeout) / _MOST_SWEEPS
    return max(usual_s if settings.poll_interval is None else settings.poll_interval, shortest_s)


def seconds_left(jobs: Sequence[JobState], now: float) -> float:
    return max([0.0, *(job.ends_at - now for job in jobs if job.live)])


def sweeps_left(jobs: Sequence[JobState], now: float, pause_s: float) -> int:
    """A guess. For a host that is overdue, it grows with the wait."""
    return max(1, math.floor(max(abs(job.ends_at - now) for job in jobs if job.live) / pause_s))
