"""Starts one host's job, and tells it when to start its load by its own clock."""

import contextlib
import math
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from ...python.fleetburn.agent.commands.job_spec import JobSpec
from ...python.fleetburn.errors import FormatError
from ...python.fleetburn.fleet.jobs.answers import answer_in
from ...python.fleetburn.fleet.jobs.polling import Poll
from ...python.fleetburn.fleet.jobs.state import JobState
from ...python.fleetburn.fleet.jobs.timing import planned_end
from ...python.fleetburn.model.record import Problem
from ...python.fleetburn.store import codec
from ..plugin_utils.base import CHECK_MODE, Result, problem_of
from ..plugin_utils.job_action import LONGEST_CALL_S, JobAction

_NO_RUNTIME = Problem("not_run", "run the role fleetburn.gpu.burnin_runtime first")
# The same words for all, so that Ansible says them once.
_LATE = "some hosts were reached after their planned start; raise --forks or burnin_start_lead"
_CLOCK_READINGS, _QUICK_READING_S = 3, 0.5


class ActionModule(JobAction):
    ARGUMENTS: ClassVar = {"runtime": {"type": "dict"}, "schedule": {"type": "dict"}}

    def act(self, args: Mapping[str, Any]) -> Result:
        with self.jobs.locked(self.host):
            if not self.starting:
                return {}
            state = self._start(self.job, args["runtime"], args["schedule"])
            self.jobs.put(state)
        planned = len(self.starting_hosts) > 1 and state.settings.start_lead != 0
        if planned and state.live and time.time() > state.starts_at:
            self.warn(_LATE)
        return {"changed": state.live}

    def _start(
        self, state: JobState, runtime: Mapping[str, Any], schedule: Mapping[str, Any]
    ) -> JobState:
        state = _with_programs(state, runtime.get("programs", {}))
        settings, poll = state.settings, Poll(state, self.jobs.folder)
        if "library" not in runtime:
            return poll.give_up(_NO_RUNTIME)
        group = self.starting_hosts.index(self.host) // schedule["group_size"]
        start_at = schedule["start_at"] + group * schedule["step_s"]
        python, library = str(runtime["python"]), str(runtime["library"])
        spec = JobSpec(self.host, state.run_id, settings.plan, settings.limits, python, library)
        start_at_uptime = self._uptime_at(start_at)
        result = self.call_job(
            "started",
            settings,
            2 * LONGEST_CALL_S,  # it may wait for an earlier burn's end, and for systemd
            id=state.id,
            stop=settings.restart,
            spec=codec.dumps(spec),
            prometheus_dir=settings.prometheus_dir,
            start_in=max(0.0, start_at - time.time()),
            start_at_uptime=start_at_uptime,
        )
        problem = problem_of(result) if result.get("failed") else None
        if self._task.check_mode or (problem and problem.kind != "unreachable"):
            return poll.give_up(problem or CHECK_MODE)
        now = time.time()
        return replace(
            state,
            status="unreachable" if problem else "preparing",
            seen=not problem,
            boot_id=_boot_id(result) or state.boot_id,
            python=python,
            library=library,
            starts_at=start_at,
            ends_at=planned_end(start_at, now, settings.plan.real_duration_s),
            advanced_at=now,
            silent_since=now,
        )

    def _uptime_at(self, moment: float) -> float | None:
        """A reading is never newer than its arrival, so the highest result is the nearest."""
        results: list[float] = []
        while len(results) < _CLOCK_READINGS and (asked_at := time.time()) < moment:
            uptime_s = _first_number(
                self.shell(["cat", "/proc/uptime"], LONGEST_CALL_S).get("line")
            )
            if uptime_s is None:
                break
            results.append(uptime_s + moment - time.time())
            if time.time() - asked_at < _QUICK_READING_S:
                break
        return max(results, default=None)


def _with_programs(state: JobState, installed: Mapping[str, str]) -> JobState:
    plan = state.settings.plan
    programs = replace(plan.programs, **{name: str(path) for name, path in installed.items()})
    return replace(state, settings=replace(state.settings, plan=replace(plan, programs=programs)))


def _boot_id(result: Result) -> str | None:
    """A new driver may have restarted the host since the run began."""
    with contextlib.suppress(FormatError):
        return answer_in(result).boot_id
    return None


def _first_number(line: str | None) -> float | None:
    with contextlib.suppress(ValueError, IndexError):
        number = float((line or "").split()[0])
        return number if math.isfinite(number) else None
    return None
