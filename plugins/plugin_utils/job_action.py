"""What the actions that call the `job` module share."""

from typing import Any

from .base import HostAction, Result
from .settings import Settings

_SHORTEST_CALL_S, LONGEST_CALL_S = 15, 60


class JobAction(HostAction):
    def call_job(
        self, state: str, settings: Settings, patience_s: float = 0, **more: Any
    ) -> Result:
        deadline_s = patience_s or min(max(settings.host_timeout, _SHORTEST_CALL_S), LONGEST_CALL_S)
        where = {"name": self.host, "state_dir": settings.state_dir}
        return self.call("job", deadline_s, state=state, **where, **more)
