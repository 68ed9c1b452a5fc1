"""Follows one host's job. However it ends, the host gets a record in the run's folder."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, ClassVar

from ...python.fleetburn.fleet.jobs.polling import Poll
from ...python.fleetburn.fleet.jobs.progress_text import failure_lines
from ..plugin_utils.base import Result, problem_of
from ..plugin_utils.job_action import JobAction

_ALREADY_OVER = (
    "nothing was started, since its last burn has ended and awaits its report: run the playbook "
    "fleetburn.gpu.collect, or add -e burnin_restart=true"
)


class ActionModule(JobAction):
    ARGUMENTS: ClassVar = {
        "state": {"choices": ["polled", "abandoned", "reported", "left"], "required": True},
        "failure": {"type": "dict"},
    }

    def act(self, args: Mapping[str, Any]) -> Result:
        if args["state"] == "polled":
            self._poll()
        elif args["state"] == "abandoned":
            self._abandon(args["failure"])
        elif args["state"] == "reported":
            self._note_the_report()
        elif complaint := self._not_burning():
            return {"failed": True, "msg": complaint}
        return {}

    def _poll(self) -> None:
        state, stopping = self.job, self.mode == "stop"
        if not state.live:
            return
        result = self.poll_job(state, state.wants_record(time.time()), stopping)
        with self.jobs.locked(self.host):
            if not (now := self.job).live:
                return  # another playbook was quicker
            poll = Poll(now, self.jobs.folder, stopping)
            self.jobs.put(poll.take(result))
        if poll.is_stuck:
            self.poll_job(state, stop=True)

    def _abandon(self, failure: Mapping[str, Any]) -> None:
        with self.jobs.locked(self.host):
            if self.starting:
                self.jobs.put(Poll(self.job, self.jobs.folder).give_up(problem_of(failure)))

    def _note_the_report(self) -> None:
        """On both sides: the host may miss the call, and the next controller may be another."""
        state = self.job
        if state.home:
            self.call_job("collected", state.settings, id=state.id)
        with self.jobs.locked(self.host):
            self.jobs.put(replace(self.job, reported=True))

    def _not_burning(self) -> str:
        state = self.job
        if self._task.check_mode:
            state = replace(state, failures=self.beyond_check_mode(state.failures))
        complaints = ["it does not answer"] * (state.status == "unreachable")
        if state.home and self.host not in self.starting_hosts:
            complaints.append(_ALREADY_OVER)
        return "; ".join([*complaints, *failure_lines(self.host, state.failures)])
