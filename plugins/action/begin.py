"""Refuses a run that could not be reported, before anything burns, and makes its folder."""

import importlib.util
import sys
import tempfile
import time
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants

from ...python.fleetburn import codec
from ...python.fleetburn.errors import UsageError
from ...python.fleetburn.record import Problem, record_of_problem
from ...python.fleetburn.report.folder import RunFolder
from ..plugin_utils.base import PLANNED, Action, Result
from ..plugin_utils.settings import Settings


class ActionModule(Action):
    def act(self, args: Mapping[str, Any]) -> Result:
        if importlib.util.find_spec("junit_xml") is None:
            raise UsageError(
                f"the controller lacks junit-xml; run `{sys.executable} -m pip install junit-xml`"
            )
        plans = self.of_every_host(PLANNED)
        _refuse_wrong_variables(plans)
        settings = self.settings
        path = Path(settings.report_dir) if settings.report_dir else None
        if self._task.check_mode:
            path = Path(tempfile.mkdtemp(dir=constants.DEFAULT_LOCAL_TMP))
        dropped = {*self.variables["ansible_play_hosts_all"]} - {
            *self.variables["ansible_play_hosts"]
        }
        folder = RunFolder.begin(path, [*plans, *sorted(dropped)], settings.limits)
        for host in dropped:
            problem = Problem("not_run", "it failed, or was unreachable, before the burn began")
            folder.save(record_of_problem(str(host), problem))
        run_id = f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:8]}"
        slurm = any(codec.loads(Settings, plan["settings"]).slurm.drain for plan in plans.values())
        return {"id": run_id, "folder": str(folder.path), "slurm": slurm}


def _refuse_wrong_variables(plans: Mapping[str, Mapping[str, str]]) -> None:
    refusals = {host: plan["refusal"] for host, plan in plans.items() if "refusal" in plan}
    if refusals:
        host, refusal = next(iter(refusals.items()))
        others = list(refusals.values()).count(refusal) - 1
        where = f" (for {host}{f' and {others} more' * bool(others)})"
        raise UsageError(refusal + where * (others + 1 < len(plans)))
    by_settings = {}
    for host, plan in plans.items():
        settings = codec.loads(Settings, plan["settings"])
        by_settings[settings.report_dir, codec.dumps(settings.limits)] = host
    if len(by_settings) > 1:
        first, second, *_ = by_settings.values()
        raise UsageError(
            f"{first} and {second} differ in burnin_report_dir or in their limits, such as "
            "burnin_report_tolerance; a fleet is judged as one, so set them for all hosts"
        )
