"""Resumes the nodes that passed and that this run drained, and gives the others their reason."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .slurm_cluster import Changes, Cluster, Node, SlurmError, by_reason, count, some
from .slurm_reasons import is_ours, plain, reason, run_in_progress


@dataclass(frozen=True)
class Outcome:
    """What a host's verdict means for its node."""

    text: str
    passed: bool
    resumable: bool
    failed: bool
    unreachable: bool
    simulated: bool

    @classmethod
    def of(cls, result: Mapping[str, Any], resume_simulated: bool) -> "Outcome":
        """From the fact `burnin_result`."""
        passed, simulated = result["verdict"] in ("pass", "warn"), bool(result["simulated"])
        # The finding's code comes first, since `sinfo -R` shows 20 characters.
        findings = str(result["reason"]).partition("; ")[2]
        return cls(
            plain("simulated " * simulated + ("pass" if passed else findings)),
            passed,
            resumable=passed and (resume_simulated or not simulated),
            failed=result["verdict"] == "fail",
            unreachable=any(finding["code"] == "unreachable" for finding in result["findings"]),
            simulated=simulated,
        )


def settle(
    cluster: Cluster, run: str, outcomes: Mapping[str, Outcome], say: Callable[[str], None]
) -> bool:
    """Whether anything changed. What could not be done is a SlurmError that says what to run."""
    try:
        nodes = cluster.update_and_show({}, outcomes).nodes
        changes = {
            name: _new_reason(node, run, outcomes[name])
            for name, node in nodes.items()
            if _is_for_this_run(node, run, outcomes[name])
        }
        answer = cluster.update_and_show(changes, changes) if changes else None
    except SlurmError as error:
        passed = ",".join(name for name, outcome in outcomes.items() if outcome.resumable)
        raise SlurmError(
            f"{error}\nThe nodes that this run drained may still have the reason '{reason(run)}'."
            + f"\nResume those of them that passed: {passed}" * bool(passed)
        ) from None

    after = answer.nodes if answer else {}
    done = {name: new for name, new in changes.items() if _has(after.get(name), new)}
    left = {name: n for name, n in nodes.items() if name not in changes and not n.in_service}
    for line in (*_done(cluster, done, outcomes), *_left(cluster, run, left, outcomes)):
        say(line)
    if unknown := [name for name in outcomes if name not in nodes]:
        say(f"has no node named {some(unknown)}")
    if answer and (undone := {name: new for name, new in changes.items() if name not in done}):
        commands = [cluster.command(names, new) for new, names in by_reason(undone).items()]
        refusal = f"Slurm did not update {count(list(undone))}: {answer.refusal}. Run:"
        raise SlurmError("\n  ".join([refusal, *commands]))
    return bool(done)


def _is_for_this_run(node: Node, run: str, outcome: Outcome) -> bool:
    # A host that never answered has missed the drain, and someone may have resumed a failed one.
    must_be_out = outcome.failed or outcome.unreachable
    if node.in_service:
        return must_be_out
    if marked_by := run_in_progress(node.reason):
        return marked_by == run or must_be_out
    # Only a real failure is worth more than the finding of an earlier run.
    return is_ours(node.reason) and outcome.failed and not outcome.simulated


def _new_reason(node: Node, run: str, outcome: Outcome) -> str | None:
    if not outcome.resumable:
        return reason(run, outcome.text)
    if "DOWN" in node.flags:
        return reason(run, f"{outcome.text}, but Slurm set it down meanwhile")
    return None


def _has(node: Node | None, new: str | None) -> bool:
    return node is not None and ("DRAIN" not in node.flags if new is None else node.reason == new)


def _done(cluster: Cluster, done: Changes, outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    if resumed := [name for name, new in done.items() if new is None]:
        yield f"resumed {count(resumed)}: {some(resumed)}"
    drained = [name for name, new in done.items() if new]
    if bad := [name for name in drained if not outcomes[name].passed]:
        yield f"left {count(bad)} drained, with the finding as the reason: {some(bad)}"
    if down := [name for name in drained if outcomes[name].resumable]:
        yield _advice(cluster, down, "passed, but Slurm set down. Start slurmd there, and run")
    if rehearsed := [n for n in drained if outcomes[n].passed and not outcomes[n].resumable]:
        yield _advice(cluster, rehearsed, "passed only a simulation. To resume all the same")


def _left(
    cluster: Cluster, run: str, left: Mapping[str, Node], outcomes: Mapping[str, Outcome]
) -> Iterator[str]:
    """The nodes that are not this run's to change."""
    groups = defaultdict(list)
    for name, node in left.items():
        groups[plain(node.reason) or node.state].append(name)
    for why, names in groups.items():
        yield f"left {some(names)} out of service, as found: {why}"
    # Another run may be burning a node that has its mark.
    free = [name for name, node in left.items() if not run_in_progress(node.reason)]
    if passed := [name for name in free if outcomes[name].resumable]:
        yield _advice(cluster, passed, "passed. If that reason no longer holds, run")
    for name in free:
        if outcomes[name].failed and left[name].reason != (new := reason(run, outcomes[name].text)):
            command = cluster.command([name], new)
            yield f"{name} FAILED, and its reason does not say so. To replace it, run:\n  {command}"


def _advice(cluster: Cluster, names: Sequence[str], what: str) -> str:
    return f"not resumed: {count(names)} that {what}:\n  {cluster.command(names, None)}"
