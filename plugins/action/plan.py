"""Checks one host's variables. `begin` reports what is wrong, once for all hosts."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from ...python.fleetburn.errors import UsageError
from ...python.fleetburn.store import codec
from ..plugin_utils.base import Action, Result


class ActionModule(Action):
    def act(self, args: Mapping[str, Any]) -> Result:
        try:
            settings = self.read_settings()
        except UsageError as error:
            return {"refusal": str(error)}
        # Evenly spread, so that the fleet's pulses add up to a steady draw.
        hosts = self.variables["ansible_play_hosts_all"]
        plan = replace(settings.plan, pulse_phase=hosts.index(self.host) / len(hosts))
        settings = replace(settings, plan=plan)
        return {"settings": codec.dumps(settings)}
