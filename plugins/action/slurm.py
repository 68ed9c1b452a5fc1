"""The steps of the role burnin_slurm. One task acts on all nodes, where scontrol runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.utils.display import Display

from ...python.fleetburn import codec
from ...python.fleetburn.record import Problem
from ..module_utils.slurm_scontrol import TIMEOUT_S
from ..plugin_utils.base import HostAction, Result, hashed
from ..plugin_utils.jobs import JobState
from ..plugin_utils.slurm_cluster import Cluster, SlurmError
from ..plugin_utils.slurm_drain import drain
from ..plugin_utils.slurm_settle import Outcome, settle

_CALL_S = 2 * TIMEOUT_S + 60


@dataclass(frozen=True)
class Admission:
    problem: Problem | None


class ActionModule(HostAction):
    def act(self, args: Mapping[str, Any]) -> Result:
        if args["step"] == "admit":
            return self._admit()
        jobs = self.jobs.of(self.variables["ansible_play_hosts_all"])
        jobs = [job for job in jobs if job.settings.slurm.drain]
        if args["step"] in ("before", "drain"):
            jobs = [job for job in jobs if job.status == "waiting"]
        if args["step"] == "drain":
            return self._drain(jobs)
        if args["step"] == "settle":
            return self._settle(jobs, Path(args["results_dir"]))
        return {"host": jobs[0].settings.slurm.host} if jobs else {}

    def _drain(self, jobs: Sequence[JobState]) -> Result:
        problems = {
            node: Problem("not_run", f"{hosts} hosts have the burnin_slurm_node {node}")
            for node, hosts in Counter(map(_node, jobs)).items()
            if hosts > 1
        }
        timeouts_s = {_node(j): j.settings.slurm.timeout for j in jobs if _node(j) not in problems}
        run, check_mode = str(self.this_run["id"]), bool(self._task.check_mode)
        try:
            problems |= drain(self._cluster(jobs), run, timeouts_s, _say, check_mode)
        except SlurmError as error:
            problems |= dict.fromkeys(timeouts_s, Problem("not_run", str(error)))
        for job in jobs:
            self._admission(job.host).write_text(codec.dumps(Admission(problems.get(_node(job)))))
        return {"changed": not check_mode and any(node not in problems for node in timeouts_s)}

    def _admit(self) -> Result:
        if not (self.starting and self.settings.slurm.drain):
            return {}
        path = self._admission(self.host)
        if not path.exists():
            return {"failed": True, "msg": "the task that drains Slurm's nodes failed; see above"}
        problem = codec.loads(Admission, path.read_text()).problem
        return {"failed": True, "problem": problem.kind, "msg": problem.detail} if problem else {}

    def _settle(self, jobs: Sequence[JobState], results: Path) -> Result:
        if self._task.check_mode:
            return {}
        outcomes = []
        for job in jobs:
            result = codec.parse_json((results / hashed(job.host)).read_bytes())["result"]
            outcome = Outcome.of(job.run_id, result, job.settings.slurm.resume_simulated)
            outcomes.append((_node(job), outcome))
        # Of hosts that claim one node, the worst comes last and decides.
        outcomes.sort(key=lambda each: (not each[1].resumable, each[1].failed))
        try:
            return {"changed": settle(self._cluster(jobs), dict(outcomes), _say)}
        except SlurmError as error:
            Display().display(f"fleetburn: SLURM WAS NOT UPDATED: {error}", constants.COLOR_ERROR)
            return {"failed": True, "msg": "Slurm was not updated; the verdicts stand"}

    def _admission(self, host: str) -> Path:
        return Path(self.this_run["scratch"], f"slurm-{hashed(host)}")

    def _cluster(self, jobs: Sequence[JobState]) -> Cluster:
        ways = {(job.settings.slurm.host, job.settings.slurm.scontrol): job for job in jobs}
        first, *others = ways.values()
        if others:
            raise SlurmError(
                f"{first.host} and {others[0].host} differ in burnin_slurm_host or "
                "burnin_slurm_scontrol; burn one cluster at a time"
            )
        return Cluster(first.settings.slurm, self._scontrol)

    def _scontrol(self, **arguments: Any) -> Result:
        return self.call("slurm_scontrol", _CALL_S, **arguments)


def _node(job: JobState) -> str:
    return job.settings.slurm.node or job.host


def _say(line: str) -> None:
    Display().display(f"fleetburn: Slurm: {line}")
