"""Chooses the moment at which the first hosts start their load, and the steps of the ramp."""

import math
import time
from collections.abc import Mapping
from typing import Any

from ...python.fleetburn.fleet.jobs.timing import ramp_step_s, start_lead_s
from ...python.fleetburn.report.wording import clock_time
from ..plugin_utils.base import Action, Result, say


class ActionModule(Action):
    def act(self, args: Mapping[str, Any]) -> Result:
        jobs = [job for job in self.jobs.of(self.starting_hosts) if job.status == "waiting"]
        if not jobs:
            return {}
        settings = jobs[0].settings
        lead_s, step_s, size = settings.start_lead, settings.ramp_interval, settings.ramp_hosts
        if lead_s is None:
            simulated = all(job.settings.plan.simulation for job in jobs)
            calls_s = [job.call_s for job in jobs]
            lead_s = start_lead_s(calls_s, self.variables["ansible_forks"], simulated)
        groups = math.ceil(len(self.starting_hosts) / size)
        if step_s is None:
            step_s = ramp_step_s(groups, min(job.settings.plan.real_duration_s for job in jobs))
        if len(jobs) > 1 and not self._task.check_mode:
            ramp = f", in {groups} groups of up to {size} hosts, {step_s:.3g} s apart"
            say(f"The load starts in {clock_time(lead_s)}{ramp * (groups > 1 and step_s > 0)}")
        return {"start_at": time.time() + lead_s, "step_s": step_s, "group_size": size}
