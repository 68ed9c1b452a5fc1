"""Prints how the fleet's burn stands. It changes nothing, on the hosts or on the controller."""

import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...python.fleetburn.fleet.jobs.answers import Look
from ...python.fleetburn.fleet.jobs.assignment import NO_BURN, roster_of
from ...python.fleetburn.fleet.jobs.progress_text import failure_lines, named_hosts, progress_line
from ...python.fleetburn.fleet.jobs.state import JobState
from ...python.fleetburn.model.finding import Finding
from ...python.fleetburn.model.record import RESTARTED
from ..plugin_utils.base import Action, Result, say

_RESTARTED = Finding("rebooted", "fail", None, RESTARTED.detail)
_BROKE_OFF = Finding("interrupted", "incomplete", None, "the burn broke off")


class ActionModule(Action):
    def act(self, args: Mapping[str, Any]) -> Result:
        roster = roster_of(self)
        idle = [host for host, place in roster.places.items() if place.problem == NO_BURN]
        idle += roster.bystanders
        jobs = [
            _as_it_stands(place.state, roster.looks[host])
            for host, place in roster.places.items()
            if place.problem != NO_BURN
        ]
        lines = [line for job in jobs for line in failure_lines(job.host, job.failures)]
        if idle:
            lines.append(f"No burn on {named_hosts(idle)}")
        if jobs:
            lines.append(progress_line(jobs, time.time()))
        if roster.rejoined and not any(job.status in ("preparing", "burning") for job in jobs):
            lines.append("The playbook fleetburn.gpu.collect gives the verdict")
        say(*lines)
        return {}


def _as_it_stands(state: JobState, look: Look) -> JobState:
    job = look.job
    if not (state.live and look.answer) or (job and job.running):
        return state
    if job and job.read_outlook().ended:
        return replace(state, status="ended")
    ending = _BROKE_OFF if look.answer.boot_id == state.boot_id else _RESTARTED
    return replace(state, status="ended", failures=(*state.failures, ending))
