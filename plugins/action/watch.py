"""Prints the fleet's progress, and waits until it is time for the next sweep."""

import time
from collections.abc import Mapping
from typing import Any

from ansible.utils.display import Display

from ...python.fleetburn import codec
from ..plugin_utils.base import Action, Result
from ..plugin_utils.following import JobState, interval_s, progress_line, seconds_left, sweeps_left

_WRAP_UP_S = 1.0  # between the end of a host's load and its record


class ActionModule(Action):
    def act(self, args: Mapping[str, Any]) -> Result:
        jobs = {
            host: codec.loads(JobState, result["job"])
            for host, result in self.of_every_host(args["jobs"]).items()
            if "job" in result
        }
        if all(job.status == "ended" for job in jobs.values()):
            return {"done": True, "sweeps_left": 0}
        Display().display(f"fleetburn: {progress_line(jobs, time.time())}")
        settings, now = self.settings, time.time()
        duration_s = settings.plan.real_duration_s
        pause_s = interval_s(duration_s, settings.host_timeout, settings.poll_interval)
        answering = any(job.status in ("preparing", "burning") for job in jobs.values())
        time.sleep(min(pause_s, seconds_left(jobs, now) + _WRAP_UP_S) if answering else pause_s)
        return {"done": False, "sweeps_left": sweeps_left(jobs, now, pause_s)}
