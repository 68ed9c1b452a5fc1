"""Gathers the wheels for an offline site, on the machine that runs Ansible."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from ...python.fleetburn.fleet.runtime.wheelhouse import gather, read_order
from ..plugin_utils.base import Action, Result, say


class ActionModule(Action):
    def act(self, args: Mapping[str, Any]) -> Result:
        order = read_order(self.variables, self._templar.template)
        folder = Path(order.dir).expanduser().resolve()
        if self._task.check_mode:
            return {"skipped": True, "msg": "check mode: nothing was downloaded"}
        folder.mkdir(parents=True, exist_ok=True)
        before = _contents(folder)
        for whom, target, requirements in order.parts():
            wheels = gather(folder, target, requirements)
            say(f"for {whom}, {target}: {_amount(wheels)}")
        after = _contents(folder)
        say(
            f"{folder} holds {_amount(after)}. Take it to the site.",
            "Name it in burnin_runtime_host_wheels if the hosts can read it there, or else in "
            "burnin_runtime_wheels.",
        )
        return {"changed": after != before, "folder": str(folder)}


def _contents(folder: Path) -> dict[Path, int]:
    return {wheel: wheel.stat().st_size for wheel in folder.glob("*.whl")}


def _amount(wheels: Collection[Path]) -> str:
    return f"{len(wheels)} wheels, {sum(wheel.stat().st_size for wheel in wheels) / 1e6:,.0f} MB"
