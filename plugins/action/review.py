"""Refuses a run that could not be reported, before any host is touched."""

import importlib.util
import sys
from collections.abc import Mapping
from typing import Any

from ...python.fleetburn.errors import UsageError
from ...python.fleetburn.fleet.settings import Settings
from ...python.fleetburn.store import codec
from ..plugin_utils.base import PLANNED, Action, Result


class ActionModule(Action):
    def act(self, args: Mapping[str, Any]) -> Result:
        if importlib.util.find_spec("junit_xml") is None:
            raise UsageError(
                f"the controller lacks junit-xml; run `{sys.executable} -m pip install junit-xml`"
            )
        plans = self.of_every_host(PLANNED)
        _refuse_wrong_variables(plans)
        _refuse_differences(plans)
        return {}


def _refuse_wrong_variables(plans: Mapping[str, Mapping[str, str]]) -> None:
    refusals = {host: plan["refusal"] for host, plan in plans.items() if "refusal" in plan}
    if refusals:
        host, refusal = next(iter(refusals.items()))
        others = list(refusals.values()).count(refusal) - 1
        where = f" (for {host}{f' and {others} more' * bool(others)})"
        raise UsageError(refusal + where * (others + 1 < len(plans)))


def _refuse_differences(plans: Mapping[str, Mapping[str, str]]) -> None:
    by_settings = {}
    for host, plan in plans.items():
        settings = codec.loads(Settings, plan["settings"])
        folders = settings.report_dir, settings.report_fleet, settings.report_baseline
        by_settings[folders, codec.dumps(settings.limits)] = host
    if len(by_settings) > 1:
        first, second, *_ = by_settings.values()
        raise UsageError(
            f"{first} and {second} differ in burnin_report_dir, burnin_report_fleet, "
            "burnin_report_baseline or their limits, such as burnin_report_tolerance; a fleet is "
            "judged as one, so set them for all hosts"
        )
