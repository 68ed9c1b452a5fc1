"""How actions ask a host about its job."""

import contextlib
from typing import Any

from ...python.fleetburn.errors import FormatError
from ...python.fleetburn.fleet.jobs.answers import answer_in
from ...python.fleetburn.fleet.jobs.state import JobState
from ...python.fleetburn.fleet.settings import Settings
from ...python.fleetburn.store import codec
from .base import HostAction, Result

_SHORTEST_CALL_S, LONGEST_CALL_S = 15, 60


class JobAction(HostAction):
    def call_job(
        self, state: str, settings: Settings, patience_s: float = 0, **more: Any
    ) -> Result:
        where = {"name": self.host, "state_dir": settings.state_dir}
        return self.call("job", patience_s or _patience_s(settings), state=state, **where, **more)

    def poll_job(
        self, job: JobState, unfinished_record: bool = False, stop: bool = False
    ) -> Result:
        record = "any" if unfinished_record else "final"
        command = [job.python, "-IS", job.library, "poll", job.state_dir, self.host, job.id, record]
        result = self.shell(command + ["stop"] * stop, _patience_s(job.settings), become=True)
        if result.get("failed"):
            return result
        with contextlib.suppress(FormatError):
            answer: Result = codec.expect(codec.parse_json(result["line"]), dict)
            answer_in(answer)
            return answer
        # A restart may have taken the runtime with the state folder. The module needs none.
        return self.call_job("polled", job.settings, id=job.id, stop=stop, record=record)


def _patience_s(settings: Settings) -> float:
    return min(max(settings.host_timeout, _SHORTEST_CALL_S), LONGEST_CALL_S)
