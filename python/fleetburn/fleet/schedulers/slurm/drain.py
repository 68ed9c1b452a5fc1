"""Drains every node, waits for their jobs, and says which must not be burned."""

import contextlib
import os
import time
from collections.abc import Callable, Mapping

from ....model.record import Problem
from ....report.wording import clock_time
from ...jobs.progress_text import some_of
from .cluster import Cluster, Node, SlurmError, count
from .reasons import Reason, run_in_progress

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 2.0, 60.0
_LAST_PAUSES_S = (5.0, 30.0)
_UNKNOWN = "Slurm has no node named {}; set burnin_slurm_node to its name there"

Say = Callable[[str], None]


def drain(
    cluster: Cluster, run: str, timeouts_s: Mapping[str, float], say: Say, check_mode: bool = False
) -> dict[str, Problem]:
    """The nodes are the keys of `timeouts_s`."""
    nodes = cluster.update_and_show({}, timeouts_s).nodes
    problems = {
        name: Problem("not_run", _UNKNOWN.format(name)) for name in timeouts_s if name not in nodes
    }
    taken = [name for name, n in nodes.items() if n.in_service or run_in_progress(n.reason)]
    if held := sorted({*nodes} - {*taken}):
        say(f"{count(held)} already out of service, and will stay so: {some_of(held)}")
    if check_mode:
        occupied = [name for name, node in nodes.items() if node.occupied]
        say(f"would drain {count(taken)}, and wait for the jobs on {len(occupied)}")
        return problems

    if taken:
        answer = cluster.update_and_show(dict.fromkeys(taken, str(Reason(run))), nodes)
        nodes = answer.nodes
        for name in taken:
            if name in nodes and run_in_progress(nodes[name].reason) != run:
                detail = f"Slurm did not drain {name}: {answer.refusal or nodes[name].state}"
                problems[name] = Problem("not_run", detail)
        say(f"drained {count([name for name in taken if name not in problems])}")
    wanted = {name: wait_s for name, wait_s in timeouts_s.items() if name not in problems}
    nodes = _wait(cluster, nodes, wanted, say)
    for name, timeout_s in wanted.items():
        if problem := _problem(name, nodes.get(name), timeout_s):
            problems[name] = problem
    return problems


def _wait(
    cluster: Cluster, nodes: dict[str, Node], timeouts_s: Mapping[str, float], say: Say
) -> dict[str, Node]:
    """Every look is at all nodes, since someone may resume an idle one meanwhile."""
    began, pause_s, playbook = time.monotonic(), _FIRST_PAUSE_S, os.getppid()
    failed = False
    while os.getppid() == playbook:  # Ansible's worker outlives a killed playbook
        waited_s = time.monotonic() - began
        left_s = {
            name: timeout_s - waited_s
            for name, timeout_s in timeouts_s.items()
            if (node := nodes.get(name)) and node.occupied and not node.in_service
            if timeout_s > waited_s
        }
        if not left_s:
            break
        names, longest_s = list(left_s), max(left_s.values())
        nodes_in_words = f"{count(names)}: {some_of(names)}"
        say(f"waiting up to {clock_time(longest_s)} for the jobs on {nodes_in_words}")
        time.sleep(min(pause_s, longest_s))
        pause_s = min(2 * pause_s, _LONGEST_PAUSE_S)
        try:
            nodes, failed = cluster.update_and_show({}, timeouts_s).nodes, False
        except SlurmError as error:  # slurmctld may be restarting
            failed = True
            say(str(error))
    return _look_again(cluster, timeouts_s) if failed else nodes


def _look_again(cluster: Cluster, names: Mapping[str, float]) -> dict[str, Node]:
    """One error just as the wait ends must not cost the whole fleet its burn."""
    for pause_s in _LAST_PAUSES_S:
        with contextlib.suppress(SlurmError):
            return cluster.update_and_show({}, names).nodes
        time.sleep(pause_s)
    return cluster.update_and_show({}, names).nodes


def _problem(name: str, node: Node | None, timeout_s: float) -> Problem | None:
    if node is None:
        return Problem("not_run", _UNKNOWN.format(name))
    if node.in_service:
        return Problem("busy", f"someone resumed {name} in Slurm before its burn began")
    if node.occupied:
        waited = f"after {clock_time(timeout_s)} (burnin_slurm_timeout)"
        return Problem("busy", f"Slurm still had {name} in use {waited}: {node.state}")
    return None
