"""Resumes the nodes that passed and that this run drained, and gives the others their reason."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...jobs.progress_text import some_of
from .cluster import Changes, Cluster, Node, SlurmError, by_reason, count
from .reasons import IN_PROGRESS, Reason, plain, run_in_progress
from .settings import SlurmSettings

_NO_ERROR = "it gave no error"


@dataclass(frozen=True)
class Outcome:
    """What a host's verdict means for its node."""

    run: str
    text: str
    passed: bool
    resumable: bool
    failed: bool
    simulated: bool

    @classmethod
    def of(cls, run: str, result: Mapping[str, Any], resume_simulated: bool) -> "Outcome":
        """From the fields of the fact `burnin_result`."""
        passed, simulated = result["verdict"] in ("pass", "warn"), bool(result["simulated"])
        # The finding's code comes first, since `sinfo -R` shows 20 characters.
        findings = str(result["reason"]).partition("; ")[2]
        return cls(
            run,
            "simulated " * simulated + ("pass" if passed else findings),
            passed,
            resumable=passed and (resume_simulated or not simulated),
            failed=result["verdict"] == "fail",
            simulated=simulated,
        )


@dataclass(frozen=True)
class Owed:
    """A host's outcome, of which Slurm has yet to be told."""

    host: str
    slurm: SlurmSettings
    outcome: Outcome


def settle(cluster: Cluster, outcomes: Mapping[str, Outcome], say: Callable[[str], None]) -> bool:
    """Whether anything changed. What could not be done is a SlurmError that says what to do."""
    try:
        nodes = cluster.update_and_show({}, outcomes).nodes
        changes = {
            name: _new_reason(node, outcomes[name], cluster.rebooted_by_us)
            for name, node in nodes.items()
            if _may_change(node, outcomes[name])
        }
        answer = cluster.update_and_show(changes, changes) if changes else None
    except SlurmError as error:
        passed = ",".join(name for name, outcome in outcomes.items() if outcome.resumable)
        raise SlurmError(
            f"{error}\nThe nodes that this run drained may still be drained as '{IN_PROGRESS}'."
            + f"\nResume those of them that passed: {passed}" * bool(passed)
        ) from None

    after = answer.nodes if answer else {}
    done = {name: new for name, new in changes.items() if _has(after.get(name), new)}
    left = {name: node for name, node in nodes.items() if name not in changes}
    for line in (*_done(cluster, done, outcomes), *_left(cluster, left, outcomes)):
        say(line)
    if unknown := [name for name in outcomes if name not in nodes]:
        say(f"has no node named {some_of(unknown)}")
    if answer and (undone := {name: new for name, new in changes.items() if name not in done}):
        commands = [cluster.command(names, new) for new, names in by_reason(undone).items()]
        refusal = f"Slurm did not update {count(list(undone))}: {answer.refusal or _NO_ERROR}. Run:"
        raise SlurmError("\n  ".join([refusal, *commands]))
    return bool(done)


def _is_drained_by(run: str, node: Node) -> bool:
    reason = Reason.parse(node.reason)
    return reason is not None and reason.run == run and not reason.retest


def _may_change(node: Node, outcome: Outcome) -> bool:
    if node.in_service:  # someone resumed it in the burn, or it missed the drain
        return outcome.failed
    if _is_drained_by(outcome.run, node):
        # A host may be collected twice. Not reaching it then must not erase its finding.
        return outcome.passed or outcome.failed or bool(run_in_progress(node.reason))
    # Only a real failure is worth more than what another run wrote.
    return Reason.parse(node.reason) is not None and outcome.failed and not outcome.simulated


def _new_reason(node: Node, outcome: Outcome, rebooted_by_us: bool) -> str | None:
    if not outcome.resumable:
        return _finding(node, outcome)
    if "DOWN" in node.flags and (not rebooted_by_us or "NOT_RESPONDING" in node.flags):
        return str(Reason(outcome.run, f"{outcome.text}, but Slurm set it down meanwhile"))
    return None


def _finding(node: Node, outcome: Outcome) -> str:
    retest = not (node.in_service or _is_drained_by(outcome.run, node))
    return str(Reason(outcome.run, outcome.text, retest))


def _has(node: Node | None, new: str | None) -> bool:
    return node is not None and ("DRAIN" not in node.flags if new is None else node.reason == new)


def _done(cluster: Cluster, done: Changes, outcomes: Mapping[str, Outcome]) -> Iterator[str]:
    if resumed := [name for name, new in done.items() if new is None]:
        yield f"resumed {count(resumed)}: {some_of(resumed)}"
    drained = [name for name, new in done.items() if new]
    if bad := [name for name in drained if not outcomes[name].passed]:
        yield f"left {count(bad)} drained, with the finding as the reason: {some_of(bad)}"
    if down := [name for name in drained if outcomes[name].resumable]:
        yield _advice(cluster, down, "passed, but Slurm set down. Start slurmd there, and run")
    if rehearsed := [n for n in drained if outcomes[n].passed and not outcomes[n].resumable]:
        yield _advice(cluster, rehearsed, "passed only a simulation. To resume all the same")


def _left(
    cluster: Cluster, left: Mapping[str, Node], outcomes: Mapping[str, Outcome]
) -> Iterator[str]:
    """The nodes that are not this run's to change."""
    if untested := [n for n, node in left.items() if node.in_service and not outcomes[n].passed]:
        yield f"{count(untested)} in service without a pass: {some_of(untested)}"
    held = {name: node for name, node in left.items() if not node.in_service}
    groups = defaultdict(list)
    for name, node in held.items():
        groups[plain(node.reason or node.state)].append(name)
    for why, names in groups.items():
        yield f"left {some_of(names)} out of service, as found: {why}"
    # Another run may be burning a node that has its mark.
    free = [name for name, node in held.items() if not run_in_progress(node.reason)]
    if passed := [name for name in free if outcomes[name].resumable]:
        yield _advice(cluster, passed, "passed. If that reason no longer holds, run")
    for name in free:
        if outcomes[name].failed:
            command = cluster.command([name], _finding(held[name], outcomes[name]))
            yield f"{name} FAILED, and its reason does not say so. To replace it, run:\n  {command}"


def _advice(cluster: Cluster, names: Sequence[str], what: str) -> str:
    return f"not resumed: {count(names)} that {what}:\n  {cluster.command(names, None)}"
