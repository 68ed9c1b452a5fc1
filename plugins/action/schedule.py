"""Chooses the moment at which every host starts its load."""

import time
from collections.abc import Mapping
from typing import Any

from ..plugin_utils.base import Action, Result
from ..plugin_utils.following import start_lead_s


class ActionModule(Action):
    def act(self, args: Mapping[str, Any]) -> Result:
        lead_s = self.settings.start_lead
        if lead_s is None:
            hosts, forks = self.variables["ansible_play_batch"], self.variables["ansible_forks"]
            lead_s = start_lead_s(len(hosts), forks)
        return {"start_at": time.time() + lead_s}
