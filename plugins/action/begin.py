"""Opens the run: a new one, or the one that the hosts are in the midst of."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants

from ...python.fleetburn.errors import UsageError
from ...python.fleetburn.fleet.jobs.assignment import Roster, left_out, roster_of
from ...python.fleetburn.fleet.jobs.progress_text import named_hosts, some_of
from ...python.fleetburn.fleet.jobs.run_dir import Opened, enter, given_baseline, open_folder
from ...python.fleetburn.fleet.jobs.state import Jobs
from ...python.fleetburn.model.record import Problem, record_of_problem
from ...python.fleetburn.report.wording import counted, utc
from ...python.fleetburn.store import codec
from ...python.fleetburn.store.run_folder import RunFolder
from ..plugin_utils.base import CHECK_MODE, IDS_NAME, Action, Result, say

_DROPPED = Problem("not_run", "it failed, or was unreachable, before the burn began")


class ActionModule(Action):
    def act(self, args: Mapping[str, Any]) -> Result:
        roster = roster_of(self)
        roster.refuse_conflicts()
        idle = not roster.starts and not roster.rejoined
        if idle and self.mode == "collect":
            raise UsageError("no host that answered has a burn that awaits its report")
        if idle and not self._task.check_mode and (hosts := roster.call_off()):
            say(f"The start is called off on {named_hosts(hosts)}")
        in_play = {*self.variables["ansible_play_hosts"]}
        dropped = sorted(map(str, {*self.variables["ansible_play_hosts_all"]} - in_play))
        scratch = Path(tempfile.mkdtemp(dir=constants.DEFAULT_LOCAL_TMP))
        if self._task.check_mode and not roster.rejoined:
            given_baseline(roster)  # to refuse a wrong one
        if self._task.check_mode or idle:
            folder = RunFolder.begin(scratch, [*roster.places, *dropped], self.planned.limits)
            for host, place in roster.places.items():
                if place.state.status != "waiting" and not place.problem:
                    silent = roster.looks[host].problem
                    roster.places[host] = left_out(place.state, silent or CHECK_MODE)
        else:
            opened = open_folder(roster, dropped, self.variables.get("ansible_limit"))
            folder = opened.folder
            _announce(roster, opened)
            if not self.is_pinned:  # an upgrade names its own folder
                say(f"This run's folder is {folder.path}")
        jobs = Jobs(folder)
        enter(roster, jobs)
        for host in dropped:
            if not jobs.get(host):
                folder.save(record_of_problem(host, _DROPPED))
        states = [place.state for place in roster.places.values()]
        (scratch / IDS_NAME).write_text(codec.dumps({state.host: state.id for state in states}))
        return {
            "id": roster.run_id,
            "folder": str(folder.path),
            "scratch": str(scratch),
            "idle": idle,
            "starting": [state.host for state in states if state.status == "waiting"],
            "bystanders": roster.bystanders,
            "out_of_reach": roster.out_of_reach,
            "slurm": not idle and any(state.settings.slurm.drain for state in states),
        }


def _announce(roster: Roster, opened: Opened) -> None:
    states = [place.state for place in roster.places.values()]
    if roster.rejoined:
        hosts = [state.host for state in states if state.seen or state.live]
        began = utc(min(claim.state.starts_at for claim in roster.rejoined))
        say(f"Attaching to the burn of {began} on {named_hosts(hosts)}")
        if starting := [state.host for state in states if state.status == "waiting"]:
            say(f"Starting on {counted(len(starting), 'host')} with no burn: {some_of(starting)}")
    if others := roster.bystanders:
        say(f"Not in this retest: {named_hosts(others)}")
    if opened.fleet:
        say(f"The other hosts of {opened.fleet} count as peers")
    if opened.baseline:
        say(f"Each GPU will be compared with itself in {opened.baseline.path}")
