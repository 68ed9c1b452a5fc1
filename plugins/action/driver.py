"""Connects the tasks of the role `nvidia_driver` to `fleetburn.fleet.driver`."""

from collections.abc import Mapping
from typing import Any

from ...python.fleetburn.errors import FleetburnError
from ...python.fleetburn.fleet.driver.settings import read_driver_settings
from ...python.fleetburn.fleet.driver.steps import SIMULATED, DriverSteps, failed
from ...python.fleetburn.fleet.task_results import Result
from ...python.fleetburn.parsing import values
from ...python.fleetburn.report.wording import printable
from ..plugin_utils.base import HostAction, say, step

_PLANNED = "__nvidia_driver"  # where the role registers the result of the step `plan`


class ActionModule(HostAction):
    def act(self, args: Mapping[str, Any]) -> Result:
        self._steps = DriverSteps(self.call, lambda line: say(f"{self.host}: {line}"))
        try:
            return super().act(args)
        except FleetburnError as error:
            return failed(error)

    @step()
    def check(self) -> Result:
        """Plan, but accept busy GPUs: a check may come long before the host is drained."""
        return self.plan(ignore_jobs=True)

    @step()
    def plan(self, ignore_jobs: bool = False) -> Result:
        settings = read_driver_settings(self.variables, self._templar.template)
        if not values.is_unset(self._templar.template(self.variables.get("burnin_simulate"))):
            return SIMULATED
        local, check_mode = self._connection.transport == "local", self._task.check_mode
        result = self._steps.plan(
            settings, local=local, check_mode=check_mode, ignore_jobs=ignore_jobs
        )
        self.warn(*(printable(f"{self.host}: {text}") for text in result["plan"]["warnings"]))
        return result

    @step(failure="dict")
    def list_remaining(self, failure: Result) -> Result:
        return self._steps.list_remaining(self.variables[_PLANNED], failure)

    @step(failure="dict")
    def decide_reboot(self, failure: Result) -> Result:
        return self._steps.decide_reboot(self.variables[_PLANNED], failure)

    @step(failure="dict", modprobe="dict")
    def verify(self, failure: Result, modprobe: Result) -> Result:
        return self._steps.verify(self.variables[_PLANNED], failure, modprobe)
