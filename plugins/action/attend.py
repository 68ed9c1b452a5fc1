"""Starts or polls one host's job. However it ends, the host gets a record in the run's folder."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...python.fleetburn import codec
from ...python.fleetburn.errors import FormatError
from ...python.fleetburn.progress import Progress
from ...python.fleetburn.record import Problem, Record, parse_record, record_of_problem
from ...python.fleetburn.report.folder import RunFolder
from ..plugin_utils.base import CHECK_MODE, HostAction, Result, problem_of
from ..plugin_utils.following import JobState, planned_end

_STUCK_AFTER_S = 300  # a supervisor that writes nothing for this long is blocked in the driver
_SHORTEST_CALL_S, _LONGEST_CALL_S = 15, 60


class ActionModule(HostAction):
    def act(self, args: Mapping[str, Any]) -> Result:
        self._run = args["run"]
        self._plan = self.settings.plan
        if args["state"] == "started":
            state = self._start(args["runtime"], float(args["start_at"]))
        elif args["state"] == "polled":
            state = self._poll(codec.loads(JobState, args["previous"]["job"]))
        else:
            state = self._give_up(problem_of(args["failure"]))
        changed = args["state"] == "started" and state.status != "ended"
        return {"changed": changed, "job": codec.dumps(state)}

    def _job(self, state: str, **more: Any) -> Result:
        settings = self.settings
        deadline_s = min(max(settings.host_timeout, _SHORTEST_CALL_S), _LONGEST_CALL_S)
        job = {"name": self.host, "run_id": self._run["id"], "state_dir": settings.state_dir}
        return self.call("job", deadline_s, state=state, **job, **more)

    def _start(self, runtime: Mapping[str, str], start_at: float) -> JobState:
        answer = self._job(
            "started",
            plan=codec.dumps(self._plan),
            python=runtime["python"],
            library=runtime["library"],
            start_in=max(0.0, start_at - time.time()),
        )
        if answer.get("failed"):
            return self._give_up(problem_of(answer))
        if self._task.check_mode:
            return self._give_up(CHECK_MODE)
        now = time.time()
        ends_at = planned_end(start_at, now, self._plan.real_duration_s)
        return JobState(
            "preparing", ends_at, advanced_at=now, simulated=self._plan.simulation is not None
        )

    def _poll(self, state: JobState) -> JobState:
        if state.status == "ended":
            return state
        answer, now = self._job("polled"), time.time()
        if answer.get("failed"):
            # The burn needs no connection, so a host may rejoin until well after its planned end.
            # The wait counts from this first failure too: the controller may have been asleep.
            if state.status != "not answering":
                return replace(state, status="not answering", silent_since=now)
            if now < max(state.ends_at, state.silent_since) + self.settings.host_timeout:
                return state
            problem = problem_of(answer)
            if problem.kind == "unreachable":
                problem = Problem(
                    "host_lost", f"it stopped answering in the burn: {problem.detail}"
                )
            return self._give_up(problem)
        if not answer["running"]:
            return self._keep(self._record_in(answer))

        progress = _progress_in(answer)
        if progress and progress != state.progress:
            return replace(
                state,
                status="preparing" if progress.phase == "preparing" else "burning",
                ends_at=now + progress.real_seconds_left,
                advanced_at=now,
                progress=progress,
            )
        if now - state.advanced_at > _STUCK_AFTER_S:
            self._job("stopped")
            detail = f"the burn gave no sign of life for {_STUCK_AFTER_S} s"
            return self._give_up(Problem("hang", detail))
        return state

    def _record_in(self, answer: Result) -> Record:
        if answer.get("record") is None:
            last_words = str(answer.get("log") or "").strip().splitlines()[-1:]
            detail = ": ".join(["the job ended without a record", *last_words])
            return record_of_problem(self.host, Problem("not_run", detail), self._plan)
        try:
            record = parse_record(str(answer["record"]))
            if (record.host, record.plan) != (self.host, self._plan):
                raise FormatError("it belongs to another host or plan")
        except FormatError as error:
            problem = Problem("bad_record", f"its record is unusable: {error}")
            return record_of_problem(self.host, problem, self._plan)
        return record

    def _give_up(self, problem: Problem) -> JobState:
        return self._keep(record_of_problem(self.host, problem, self._plan))

    def _keep(self, record: Record) -> JobState:
        RunFolder(Path(self._run["folder"])).save(record)
        return JobState("ended", time.time(), simulated=record.simulated)


def _progress_in(answer: Result) -> Progress | None:
    try:
        return codec.loads(Progress, answer.get("progress") or "")
    except FormatError:
        return None
