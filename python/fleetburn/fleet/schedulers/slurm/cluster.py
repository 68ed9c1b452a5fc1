"""Slurm's nodes as the controller sees and changes them."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ....errors import FleetburnError
from ....report.wording import counted
from ....store import codec
from .reasons import plain
from .settings import SlurmSettings

Changes = Mapping[str, str | None]  # by node, the reason to drain it with, or None to resume it

_OUT_OF_SERVICE = {"DRAIN", "DOWN", "FAIL", "FUTURE"}
# A reboot that waits for the node to be idle would come in the burn, and fail it.
_OCCUPIED = {"ALLOCATED", "MIXED", "COMPLETING", "REBOOT_REQUESTED", "REBOOT_ISSUED"}
_NODES_A_LINE = 50  # some builds of scontrol read 4,096 characters at most


class SlurmError(FleetburnError):
    """scontrol could not be run, or could not read the nodes."""


@dataclass(frozen=True)
class Node:
    state: str  # such as MIXED+DRAIN
    reason: str

    @property
    def flags(self) -> set[str]:
        return set(re.findall(r"[A-Z_]+", self.state))

    @property
    def in_service(self) -> bool:
        return not self.flags & _OUT_OF_SERVICE

    @property
    def occupied(self) -> bool:
        return bool(self.flags & _OCCUPIED)


@dataclass(frozen=True)
class Answer:
    nodes: dict[str, Node]
    refusal: str


@dataclass(frozen=True)
class Cluster:
    settings: SlurmSettings
    call: Callable[..., Mapping[str, Any]]  # the module slurm_scontrol
    # Slurm sets a node down that restarts without its order, as one with a new driver does.
    rebooted_by_us: bool = False

    def update_and_show(self, changes: Changes, names: Iterable[str]) -> Answer:
        # Unlike RESUME, UNDRAIN cannot bring back a node that was set down a moment ago.
        updates = _updates(changes, "RESUME" if self.rebooted_by_us else "UNDRAIN")
        answer = self.call(
            scontrol=list(self.settings.scontrol), updates=updates, nodes=list(names)
        )
        if answer.get("failed"):
            why = plain(f"{answer.get('msg')} {answer.get('module_stderr') or ''}")
            raise SlurmError(f"scontrol failed on {self.settings.host}: {why}")
        nodes = {name: codec.from_data(Node, node) for name, node in answer["nodes"].items()}
        return Answer(nodes, plain(answer["refusal"]))

    def command(self, names: Sequence[str], reason: str | None) -> str:
        """For the operator to run."""
        change = ["State=RESUME"] if reason is None else ["State=DRAIN", f"Reason={reason}"]
        words = [*self.settings.scontrol, "update", f"NodeName={','.join(names)}", *change]
        return shlex.join(words)


def by_reason(changes: Changes) -> dict[str | None, list[str]]:
    groups = defaultdict(list)
    for name, reason in changes.items():
        groups[reason].append(name)
    return groups


def count(names: Sequence[str]) -> str:
    return counted(len(names), "node")


def _updates(changes: Changes, resume: str) -> list[str]:
    return [
        f"update NodeName={','.join(names[first : first + _NODES_A_LINE])} "
        + (f"State={resume}" if reason is None else f'State=DRAIN Reason="{reason}"')
        for reason, names in by_reason(changes).items()
        for first in range(0, len(names), _NODES_A_LINE)
    ]
