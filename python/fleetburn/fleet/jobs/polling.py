"""What one poll's answer, or its absence, does to a host's state and record."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .....plugins.plugin_utils.base import problem_of
from ...errors import FormatError
from ...model.finding import Finding
from ...model.record import RESTARTED, Problem, Record, record_of_problem
from ...store.run_folder import RunFolder
from ...verdict.interim import failures_so_far
from ...verdict.rules.completion import power_and_heat
from .answers import Answer, HostJob, answer_in, unpack_record
from .state import JobState, status_of

STUCK_AFTER_S = 300  # a supervisor that writes nothing for this long is stuck

_IF_IT_RETURNS = "If it returns, the playbook fleetburn.gpu.collect fetches its burn"


class Poll:
    def __init__(self, state: JobState, folder: RunFolder, stopping: bool = False) -> None:
        self._state, self._folder, self._stopping = state, folder, stopping
        self._plan, self._now = state.settings.plan, time.time()
        self.is_stuck = False

    def take(self, result: Mapping[str, Any]) -> JobState:
        if result.get("failed"):
            return self._missed(problem_of(result))
        try:
            answer = answer_in(result)
        except FormatError as error:
            return self.give_up(Problem("bad_record", f"its answer is unusable: {error}"))
        if answer.job and answer.job.running:
            return self._going_on(answer.job, result.get("record"))
        return self._end(self._final_record(answer, result.get("record")), home=True)

    def give_up(self, problem: Problem) -> JobState:
        return self._end(self._so_far(problem), home=False)

    def _missed(self, problem: Problem) -> JobState:
        """The burn needs no connection, so a host may rejoin until well after its planned end."""
        state = self._state
        due_at = state.due_at if state.seen and not self._stopping else 0
        # The wait begins with a miss after that end: the controller may have been asleep.
        if state.status != "unreachable" or state.silent_since < due_at <= self._now:
            return replace(state, status="unreachable", silent_since=self._now)
        if self._now < max(due_at, state.silent_since) + state.settings.host_timeout:
            return state
        if problem.kind == "unreachable" and state.seen:
            detail = f"it stopped answering in the burn{self._last_seen()}: {problem.detail}"
            problem = Problem("host_lost", f"{detail.rstrip('.')}. {_IF_IT_RETURNS}")
        return self.give_up(problem)

    def _going_on(self, job: HostJob, packed: Any) -> JobState:
        state, now, progress = self._state, self._now, job.read_progress()
        failures = job.read_outlook().failures
        state = replace(state, status=status_of(progress), seen=True, failures=failures)
        if packed and (record := self._parsed(packed)).gpus and not record.ended_at:
            self._folder.save(record)
            state = replace(state, record_at=now, failures_in_record=len(state.failures))
        if progress and progress != state.progress:
            ends_at = now + state.seconds_left(progress)
            return replace(state, ends_at=ends_at, advanced_at=now, progress=progress)
        if now - state.advanced_at > STUCK_AFTER_S:
            self.is_stuck, self._state = True, state
            detail = f"the burn gave no sign of life for {STUCK_AFTER_S} s"
            return self.give_up(Problem("hang", detail))
        return state

    def _final_record(self, answer: Answer, packed: Any) -> Record:
        job = answer.job
        if job is None:
            return self._so_far(self._why_it_is_gone(answer))
        if packed is not None:
            record = self._parsed(packed)
        else:
            last_words = job.log.splitlines()[-1:]
            detail = ": ".join(["the job ended without a record", *last_words])[:1000]
            restarted = answer.boot_id != self._state.boot_id
            record = self._so_far(RESTARTED if restarted else Problem("not_run", detail))
        if job.disk_error:
            return record.with_problem(Problem("disk", job.disk_error[:1000]))
        # An orderly restart gives the burn the time to end as if it had been stopped.
        signalled = record.state == "interrupted" and not job.stop_asked
        if signalled and record.boot and record.boot.id != answer.boot_id:
            return record.with_problem(RESTARTED)
        return record.as_seen_from(answer.boot_id)

    def _why_it_is_gone(self, answer: Answer) -> Problem:
        state = self._state
        if not state.seen:
            return Problem("unreachable", "it did not answer when its burn was to start")
        # A restart may empty the state folder. One after the planned end says nothing of the burn.
        if answer.boot_id != state.boot_id and self._now - answer.uptime_s < state.due_at:
            return RESTARTED
        return Problem("not_run", f"its burn is no longer in {state.state_dir}")

    def _parsed(self, packed: Any) -> Record:
        host = self._state.host
        try:
            record = unpack_record(packed)
            if (record.host, record.plan) != (host, self._plan):
                raise FormatError("it belongs to another host or plan")
        except FormatError as error:
            problem = Problem("bad_record", f"its record is unusable: {error}")
            return record_of_problem(host, problem, self._plan)
        return record

    def _so_far(self, problem: Problem) -> Record:
        if self._state.record_at:
            return self._folder.record_of(self._state.host).with_problem(problem)
        return record_of_problem(self._state.host, problem, self._plan)

    def _end(self, record: Record, home: bool) -> JobState:
        self._folder.save(record)
        failures: tuple[Finding, ...] = ()
        # For numbers beyond all sense, which the report will call a bad record.
        with contextlib.suppress(ArithmeticError, LookupError, ValueError):
            failures = failures_so_far(record, self._state.settings.limits)
        return replace(self._state, status="ended", home=home, failures=failures, record_at=None)

    def _last_seen(self) -> str:
        progress = self._state.progress
        if not (progress and progress.gpus):
            return ""
        doing = power_and_heat(progress.gpus)
        return f", and was last seen {progress.done_s:.0f} s into it, when {doing}"
