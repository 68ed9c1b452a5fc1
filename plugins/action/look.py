"""Asks a host for its latest burn. To stop or restart, it also tells that burn to end."""

import time
from collections.abc import Mapping
from typing import Any

from ...python.fleetburn.errors import FormatError
from ...python.fleetburn.fleet.jobs.answers import Look, answer_in
from ...python.fleetburn.fleet.jobs.assignment import STARTING_MODES
from ...python.fleetburn.model.record import Problem
from ...python.fleetburn.store import codec
from ..plugin_utils.base import Result, problem_of
from ..plugin_utils.job_action import LONGEST_CALL_S, JobAction


class ActionModule(JobAction):
    def act(self, args: Mapping[str, Any]) -> Result:
        settings, began = self.planned, time.monotonic()
        stop = self.mode == "stop" or (settings.restart and self.mode in STARTING_MODES)
        result = self.call_job("found", settings, LONGEST_CALL_S, stop=stop)
        answer, problem = None, problem_of(result) if result.get("failed") else None
        try:
            answer = None if problem else answer_in(result)
        except FormatError as error:
            problem = Problem("bad_record", f"its answer is unusable: {error}")
        address = f"{self._play_context.remote_addr}:{self._play_context.port}"
        look = Look(address, time.monotonic() - began, answer, problem)
        return {"look": codec.dumps(look), "changed": bool(stop and look.job and look.job.running)}
