"""Starts or polls one host's job. However it ends, the host gets a record in the run's folder."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...python.fleetburn import codec
from ...python.fleetburn.errors import FormatError
from ...python.fleetburn.progress import Progress
from ...python.fleetburn.record import Problem, Record, record_of_problem
from ...python.fleetburn.record_file import parse_record
from ...python.fleetburn.report.folder import RunFolder
from ...python.fleetburn.verdict.completion import power_and_heat
from ..plugin_utils.base import CHECK_MODE, HostAction, Result, problem_of
from ..plugin_utils.following import JobState, planned_end

_STUCK_AFTER_S = 300  # a supervisor that writes nothing for this long is stuck
_SHORTEST_CALL_S, _LONGEST_CALL_S = 15, 60


class ActionModule(HostAction):
    def act(self, args: Mapping[str, Any]) -> Result:
        self._run = args["run"]
        self._plan, self._folder = self.settings.plan, RunFolder(Path(self._run["folder"]))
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
        answer = self._job("polled", unfinished_record=state.wants_record(time.time()))
        now = time.time()
        if answer.get("failed"):
            # The burn needs no connection, so a host may rejoin until well after its planned end.
            # The wait counts from this first failure too: the controller may have been asleep.
            if state.status != "not answering":
                return replace(state, status="not answering", silent_since=now)
            if now < max(state.ends_at, state.silent_since) + self.settings.host_timeout:
                return state
            problem = problem_of(answer)
            if problem.kind == "unreachable":
                detail = f"it stopped answering in the burn{_last_seen(state)}: {problem.detail}"
                problem = Problem("host_lost", detail)
            return self._give_up(problem, state)
        if not answer["running"]:
            return self._keep(self._final_record(answer, state))

        if answer.get("record") and (record := self._parsed(answer)).gpus and not record.ended_at:
            self._folder.save(record)
            state = replace(state, record_at=now, troubled_in_record=state.troubled)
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
            return self._give_up(Problem("hang", detail), state)
        return state

    def _final_record(self, answer: Result, state: JobState) -> Record:
        last_words = str(answer.get("log") or "").strip().splitlines()[-1:]
        no_record = Problem("not_run", ": ".join(["the job ended without a record", *last_words]))
        disk_error = str(answer.get("disk_error") or "")[:1000]
        if answer.get("record") is not None:
            record = self._parsed(answer)
        elif state.record_at:  # a restart may have emptied the state folder
            record = self._folder.record_of(self.host)
        else:
            record = record_of_problem(self.host, no_record, self._plan)
        if disk_error:
            return record.with_problem(Problem("disk", disk_error))
        return record.as_seen_from(answer.get("boot_id"))

    def _parsed(self, answer: Result) -> Record:
        try:
            record = parse_record(str(answer["record"]))
            if (record.host, record.plan) != (self.host, self._plan):
                raise FormatError("it belongs to another host or plan")
        except FormatError as error:
            problem = Problem("bad_record", f"its record is unusable: {error}")
            return record_of_problem(self.host, problem, self._plan)
        return record

    def _give_up(self, problem: Problem, state: JobState | None = None) -> JobState:
        if state and state.record_at:
            return self._keep(self._folder.record_of(self.host).with_problem(problem))
        return self._keep(record_of_problem(self.host, problem, self._plan))

    def _keep(self, record: Record) -> JobState:
        self._folder.save(record)
        return JobState("ended", time.time(), simulated=record.simulated)


def _last_seen(state: JobState) -> str:
    if not (state.progress and state.progress.gpus):
        return ""
    done_s, gpus = state.progress.done_s, state.progress.gpus
    return f", and was last seen {done_s:.0f} s into it, when {power_and_heat(gpus)}"


def _progress_in(answer: Result) -> Progress | None:
    try:
        return codec.loads(Progress, answer.get("progress") or "")
    except FormatError:
        return None
