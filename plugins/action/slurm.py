"""The steps of the role burnin_slurm. Each host leaves a note, and one task acts on them all."""

import hashlib
import tempfile
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError
from ansible.utils.display import Display

from ...python.fleetburn import codec
from ...python.fleetburn.record import Problem
from ..module_utils.slurm_scontrol import TIMEOUT_S
from ..plugin_utils.base import HostAction, Result
from ..plugin_utils.slurm_cluster import Cluster, SlurmError
from ..plugin_utils.slurm_drain import drain
from ..plugin_utils.slurm_settings import SlurmSettings
from ..plugin_utils.slurm_settle import Outcome, settle

_CALL_S = 2 * TIMEOUT_S + 60


@dataclass(frozen=True)
class Note:
    node: str
    settings: SlurmSettings
    outcome: Outcome | None


@dataclass(frozen=True)
class Notes:
    by_host: dict[str, Note]


@dataclass(frozen=True)
class Admission:
    problem: Problem | None


class ActionModule(HostAction):
    def act(self, args: Mapping[str, Any]) -> Result:
        self._args, self._run_id = args, str(args["run"]["id"])
        steps: dict[str, Callable[[], Result]] = {
            "ask": self._ask,
            "tell": self._tell,
            "gather": self._gather,
            "drain": self._drain,
            "admit": self._admit,
            "settle": self._settle,
        }
        return steps[args["step"]]()

    def _ask(self) -> Result:
        return self._note(None) if self.starting else {}

    def _tell(self) -> Result:
        result = self.variables["burnin_result"]
        return self._note(Outcome.of(result, self.settings.slurm.resume_simulated))

    def _note(self, outcome: Outcome | None) -> Result:
        slurm = self.settings.slurm
        note = Note(slurm.node or self.host, slurm, outcome)
        return {"run": self._run_id, "note": codec.dumps(note)} if slurm.drain else {}

    def _gather(self) -> Result:
        notes = {
            host: codec.loads(Note, noted["note"])
            for host, noted in self.of_every_host(self._args["notes"]).items()
            if noted.get("run") == self._run_id  # an earlier play may have left one
        }
        if not notes:
            return {}
        # In files: as one registered result, every host would carry the whole fleet's.
        folder = Path(tempfile.mkdtemp(dir=constants.DEFAULT_LOCAL_TMP))
        (folder / "notes").write_text(codec.dumps(Notes(notes)))
        return {"host": next(iter(notes.values())).settings.host, "folder": str(folder)}

    def _drain(self) -> Result:
        notes, check_mode = self._notes(), bool(self._task.check_mode)
        problems = {
            node: Problem("not_run", f"{hosts} hosts have the burnin_slurm_node {node}")
            for node, hosts in Counter(note.node for note in notes.values()).items()
            if hosts > 1
        }
        timeouts_s = {n.node: n.settings.timeout for n in notes.values() if n.node not in problems}
        try:
            problems |= drain(self._cluster(notes), self._run_id, timeouts_s, _say, check_mode)
        except SlurmError as error:
            problems |= dict.fromkeys(timeouts_s, Problem("not_run", str(error)))
        for host, note in notes.items():
            self._admission(host).write_text(codec.dumps(Admission(problems.get(note.node))))
        return {"changed": not check_mode and any(node not in problems for node in timeouts_s)}

    def _admit(self) -> Result:
        path = self._admission(self.host)
        if not path.exists():
            return {"failed": True, "msg": "the task that drains Slurm's nodes failed; see above"}
        problem = codec.loads(Admission, path.read_text()).problem
        return {"failed": True, "problem": problem.kind, "msg": problem.detail} if problem else {}

    def _settle(self) -> Result:
        if self._task.check_mode:
            return {}
        notes = self._notes()
        outcomes = [(note.node, note.outcome) for note in notes.values() if note.outcome]
        # Of hosts that claim one node, the worst comes last and decides.
        outcomes.sort(key=lambda each: (not each[1].resumable, each[1].failed))
        try:
            return {"changed": settle(self._cluster(notes), self._run_id, dict(outcomes), _say)}
        except SlurmError as error:
            Display().display(f"fleetburn: SLURM WAS NOT UPDATED: {error}", constants.COLOR_ERROR)
            return {"failed": True, "msg": "Slurm was not updated; the verdicts stand"}

    def _notes(self) -> dict[str, Note]:
        path = Path(self._args["gathered"]["folder"], "notes")
        return codec.loads(Notes, path.read_text()).by_host

    def _admission(self, host: str) -> Path:
        return Path(self._args["gathered"]["folder"], hashlib.sha256(host.encode()).hexdigest())

    def _cluster(self, notes: Mapping[str, Note]) -> Cluster:
        ways = {(note.settings.host, note.settings.scontrol): host for host, note in notes.items()}
        first, *others = ways.values()
        if others:
            raise SlurmError(
                f"{first} and {others[0]} differ in burnin_slurm_host or burnin_slurm_scontrol; "
                "burn one cluster at a time"
            )
        return Cluster(notes[first].settings, self._scontrol)

    def _scontrol(self, **arguments: Any) -> Result:
        try:
            return self.call("slurm_scontrol", _CALL_S, **arguments)
        except AnsibleError as error:  # such as a missing password for `become`
            return {"failed": True, "msg": str(error)}


def _say(line: str) -> None:
    Display().display(f"fleetburn: Slurm: {line}")
