"""Prints the fleet's progress and each new failure, and waits until it is time to sweep again."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...python.fleetburn.fleet.jobs.progress_text import failure_lines, progress_line
from ...python.fleetburn.fleet.jobs.state import JobState
from ...python.fleetburn.fleet.jobs.timing import interval_s, seconds_left, sweeps_left
from ...python.fleetburn.model.finding import Finding
from ...python.fleetburn.store import codec
from ..plugin_utils.base import Action, Result, say

_WRAP_UP_S = 1.0  # between the end of a host's load and its record
_APPLICATION_WRAP_UP_S = 5.0  # one may stand at its planned end for minutes
_HURRIED_S = 3.0  # the pause while the playbook waits only for a start or a stop


@dataclass(frozen=True)
class _Memory:
    announced: tuple[str, ...] = ()
    woke_at: float | None = None
    sweeps: int = 0


class ActionModule(Action):
    def act(self, args: Mapping[str, Any]) -> Result:
        path = Path(self.this_run["scratch"], "watch.json")
        memory = codec.loads(_Memory, path.read_bytes()) if path.exists() else _Memory()
        jobs, now = self.jobs.of(map(str, self.variables["ansible_play_batch"])), time.time()
        if not any(job.live for job in jobs):
            return {"done": True}
        announced, lines = set(memory.announced), []
        for job in jobs:
            new = [finding for finding in job.failures if _key(job, finding) not in announced]
            announced.update(_key(job, finding) for finding in new)
            lines += failure_lines(job.host, new)
        say(*lines, progress_line(jobs, now))
        # Only after a sweep, which tells a burn that runs from one that is over.
        if self.mode == "start" and memory.sweeps and not any(_is_starting(j, now) for j in jobs):
            say("The burn goes on alone. The playbook fleetburn.gpu.collect gives the verdict")
            return {"done": True}

        every_s, hurried = interval_s(jobs), self.mode in ("start", "stop")
        if hurried:
            until_start_s = max(job.starts_at for job in jobs) - now if self.mode == "start" else 0
            every_s = min(every_s, max(until_start_s, _HURRIED_S))
        time.sleep(_pause_s(jobs, every_s, memory.woke_at))
        path.write_text(codec.dumps(_Memory(tuple(announced), time.time(), memory.sweeps + 1)))
        expected = 0 if hurried else sweeps_left(jobs, now, every_s)
        # Sweeps that prove needless cost nothing in a play that may be ended.
        plenty = "__burnin_play_only_burns" in self.variables and max(expected, memory.sweeps) >= 20
        # An application's preparation is in no plan, so the sweeps so far count too.
        long = max(expected, memory.sweeps) >= 100
        return {"done": False, "sweeps": 100 if plenty or long else 10}


def _key(job: JobState, finding: Finding) -> str:
    """Without its message, whose figures move."""
    return f"{job.host} {finding.severity} {finding.code} {finding.gpu}"


def _is_starting(job: JobState, now: float) -> bool:
    if job.status == "unreachable":
        return now < job.silent_since + job.settings.host_timeout
    return job.status == "preparing"


def _pause_s(jobs: Sequence[JobState], every_s: float, woke_at: float | None) -> float:
    """The sweep itself counts toward the interval."""
    now = time.time()
    if woke_at is None:  # the first look comes soon, to find what fails at once
        pause_s = min(every_s, _HURRIED_S)
    else:
        pause_s = min(max(woke_at + every_s - now, 0), every_s)
    answering = [job for job in jobs if job.status != "unreachable"]
    if any(job.live for job in answering):
        may_run_over = any(job.live and job.overrun_s for job in answering)
        wrap_up_s = _APPLICATION_WRAP_UP_S if may_run_over else _WRAP_UP_S
        return min(pause_s, seconds_left(answering, now) + wrap_up_s)
    return pause_s
