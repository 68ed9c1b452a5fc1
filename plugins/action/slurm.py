"""The steps of the role burnin_slurm. One task acts on all nodes, where scontrol runs."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from ansible import constants
from ansible.utils.display import Display

from ...python.fleetburn.fleet.jobs.state import JobState
from ...python.fleetburn.fleet.schedulers.slurm.cluster import Cluster, SlurmError
from ...python.fleetburn.fleet.schedulers.slurm.drain import drain
from ...python.fleetburn.fleet.schedulers.slurm.settings import SlurmSettings
from ...python.fleetburn.fleet.schedulers.slurm.settle import Outcome, Owed, settle
from ...python.fleetburn.model.record import Problem
from ...python.fleetburn.store import codec
from ..module_utils.slurm_scontrol import TIMEOUT_S
from ..plugin_utils.base import HostAction, Result, hashed

_CALL_S = 2 * TIMEOUT_S + 60


@dataclass(frozen=True)
class Admission:
    problem: Problem | None


class ActionModule(HostAction):
    ARGUMENTS: ClassVar = {"step": {}, "owed": {}, "results_dir": {}}

    def act(self, args: Mapping[str, Any]) -> Result:
        if args["step"] == "admit":
            return self._admit()
        if args["step"] == "release":
            return self._settle(codec.loads(tuple[Owed, ...], Path(args["owed"]).read_bytes()))
        jobs = self.jobs.of(self.variables["ansible_play_hosts_all"])
        jobs = [job for job in jobs if job.settings.slurm.drain]
        if args["step"] in ("before", "drain"):
            jobs = [job for job in jobs if job.status == "waiting"]
        if args["step"] == "drain":
            return self._drain(jobs)
        if args["step"] == "settle":
            return self._settle(list(_owed(jobs, Path(args["results_dir"]))))
        return {"host": jobs[0].settings.slurm.host} if jobs else {}

    def _drain(self, jobs: Sequence[JobState]) -> Result:
        slurms = {job.host: job.settings.slurm for job in jobs}
        nodes = {host: _node(host, slurm) for host, slurm in slurms.items()}
        problems = {
            node: Problem("not_run", f"{hosts} hosts have the burnin_slurm_node {node}")
            for node, hosts in Counter(nodes.values()).items()
            if hosts > 1
        }
        timeouts_s = {n: slurms[host].timeout for host, n in nodes.items() if n not in problems}
        run, check_mode = str(self.this_run["id"]), bool(self._task.check_mode)
        try:
            problems |= drain(self._cluster(slurms), run, timeouts_s, _say, check_mode)
        except SlurmError as error:
            problems |= dict.fromkeys(timeouts_s, Problem("not_run", str(error)))
        for host, node in nodes.items():
            self._admission(host).write_text(codec.dumps(Admission(problems.get(node))))
        return {"changed": not check_mode and any(node not in problems for node in timeouts_s)}

    def _admit(self) -> Result:
        if not (self.starting and self.settings.slurm.drain):
            return {}
        path = self._admission(self.host)
        if not path.exists():
            return {"failed": True, "msg": "the task that drains Slurm's nodes failed; see above"}
        problem = codec.loads(Admission, path.read_text()).problem
        return {"failed": True, "problem": problem.kind, "msg": problem.detail} if problem else {}

    def _settle(self, owed: Sequence[Owed]) -> Result:
        if self._task.check_mode or not owed:
            return {}
        outcomes = [(_node(each.host, each.slurm), each.outcome) for each in owed]
        # Of hosts that claim one node, the worst comes last and decides.
        outcomes.sort(key=lambda each: (not each[1].resumable, each[1].failed))
        try:
            cluster = self._cluster({each.host: each.slurm for each in owed})
            return {"changed": settle(cluster, dict(outcomes), _say)}
        except SlurmError as error:
            Display().display(f"fleetburn: SLURM WAS NOT UPDATED: {error}", constants.COLOR_ERROR)
            return {"failed": True, "msg": "Slurm was not updated; the verdicts stand"}

    def _admission(self, host: str) -> Path:
        return Path(self.this_run["scratch"], f"slurm-{hashed(host)}")

    def _cluster(self, slurms: Mapping[str, SlurmSettings]) -> Cluster:
        ways = {(slurm.host, slurm.scontrol): host for host, slurm in slurms.items()}
        first, *others = ways.values()
        if others:
            raise SlurmError(
                f"{first} and {others[0]} differ in burnin_slurm_host or "
                "burnin_slurm_scontrol; burn one cluster at a time"
            )
        rebooted_by_us = bool(self.variables.get("__burnin_reboots"))
        return Cluster(slurms[first], self._scontrol, rebooted_by_us)

    def _scontrol(self, **arguments: Any) -> Result:
        return self.call("slurm_scontrol", _CALL_S, **arguments)


def _owed(jobs: Sequence[JobState], results: Path) -> Iterator[Owed]:
    """An upgrade's baseline gives no result for a node that is to stay drained."""
    for job in jobs:
        if (path := results / hashed(job.host)).exists():
            result, slurm = codec.parse_json(path.read_bytes())["result"], job.settings.slurm
            yield Owed(job.host, slurm, Outcome.of(job.run_id, result, slurm.resume_simulated))


def _node(host: str, slurm: SlurmSettings) -> str:
    return slurm.node or host


def _say(line: str) -> None:
    Display().display(f"fleetburn: Slurm: {line}")
