"""Says what the hosts that passed were tested with, and what no run of theirs covered."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...model.host_run import HostRun
from ...model.plan import Plan
from ...model.stage import MODERN_CAPABILITY, StageSpec
from ...model.stage_types import stage_type_of
from ...verdict.standing.coverage import stages_left_out
from ...verdict.standing.host import Standing
from .model import Gap, TestedPlan

Standings = Mapping[str, Standing]  # of the hosts that passed

_NODE_NOT_READ = "The host's own CPUs, memory and drives, which its run did not read"
_NEWER = "Joined the profile after the run"


def tested_plans(hosts: Standings) -> list[TestedPlan]:
    """Return each plan with its terms once, with the most common first."""
    described: dict[object, tuple[str, TestedPlan]] = {}
    names: dict[str, list[str]] = defaultdict(list)  # a host for each GPU, by the plan as text
    for name, host in hosts.items():
        for run in host.proofs.values():
            key = id(run.plan), id(run.limits), run.cards[0].capability
            if key not in described and run.plan:
                plan = _described(run.plan, run)
                described[key] = repr(plan), plan
            names[described[key][0]].append(name)
    plans = (
        replace(plan, gpus=len(names[text]), hosts=list(dict.fromkeys(names[text])))
        for text, plan in dict(described.values()).items()
    )
    return sorted(plans, key=lambda plan: -plan.gpus)


def _described(plan: Plan, run: HostRun) -> TestedPlan:
    seconds: dict[str, float] = defaultdict(float)
    settings = []
    for spec in (spec for spec in plan.stages if spec.scope != "host"):
        name = spec.stage_name(run.cards[0].capability or MODERN_CAPABILITY)
        seconds[name] += spec.duration_s
        settings += [f"{name}: {key} {value}" for key, value in spec.changed_settings().items()]
    declared = {"gpus": plan.expect_gpus, **vars(plan.expected)}
    declared["stop_temperature"] = plan.stop_temperature_c
    return TestedPlan(
        profile=plan.profile,
        duration_s=round(plan.duration_s, 3),
        stages={name: round(total, 3) for name, total in seconds.items()},
        settings=list(dict.fromkeys(settings)),
        declared={name: value for name, value in declared.items() if value is not None},
        limits=run.limits,
        gpus=0,
        hosts=[],
    )


def not_covered(hosts: Standings, of_network: Sequence[Gap]) -> Iterator[Gap]:
    """List each gap once, the most common first."""
    gaps: dict[str, dict[str, None]] = defaultdict(dict)
    left_out: dict[object, list[str]] = {}
    for name, host in hosts.items():
        loaded = tuple(proof.stage.name for proof in host.loads)
        for run in _distinct(host.proofs):
            if (key := (id(run.plan), run.predates, run.machine.gpu_count, loaded)) not in left_out:
                left_out[key] = _left_out(run, loaded)
            unread = () if run.machine.node.read else (_NODE_NOT_READ,)
            for what in (*unread, *left_out[key], *run.not_covered):
                gaps[what][name] = None
        for what in (what for proof in host.loads for what in proof.stage.not_covered):
            gaps[what][name] = None
    yield from of_network
    for what, names in sorted(gaps.items(), key=lambda gap: -len(gap[1])):
        yield Gap(what, list(names))


def _distinct(proofs: Mapping[str, HostRun]) -> Iterable[HostRun]:
    return {id(run): run for run in proofs.values()}.values()


def _left_out(run: HostRun, loaded: Sequence[str]) -> list[str]:
    """The loads on the node may have passed in other runs than the GPUs did."""
    stages = run.plan.stages if run.plan else ()
    planned = {*loaded, *(spec.stage_name() for spec in stages if not spec.host_loads)}
    newer = {stage_type_of(name) for name in run.predates}
    return [
        f"{_NEWER if kind in newer else 'Not in the plan'}: {what}"
        for kind, what in stages_left_out(planned, run.machine.gpu_count)
    ]


def skipped_loads(hosts: Standings) -> list[Gap]:
    gaps: dict[str, list[str]] = defaultdict(list)
    for name, host in hosts.items():
        for proof in host.loads:
            if proof.stage.is_skipped:
                gaps[f"{proof.stage.name}, which was skipped"].append(name)
    return [Gap(what, names) for what, names in gaps.items()]


def unmet_stages(proofs: Mapping[str, Mapping[str, HostRun]]) -> list[Gap]:
    """List the kinds of stage that a host passed without, though its hardware could run them."""
    gaps: dict[str, dict[str, None]] = defaultdict(dict)
    for name, by_card in proofs.items():
        for run in _distinct(by_card):
            gpus, skipped = run.machine.gpu_count, {n for work in run.work for n in work.skipped}
            newer = (n for n in run.predates if gpus > 1 or stage_type_of(n).scope != "host_gpus")
            for kind in dict.fromkeys(map(StageSpec.profile_kind_of, newer)):
                gaps[f"{kind}, which joined the profile after the run"][name] = None
            for spec in run.plan.stages if run.plan and skipped else ():
                able = (
                    work
                    for card, work in zip(run.cards, run.work, strict=True)
                    if spec.requirement and not spec.skip_reason(card.capability, gpus)
                )
                if any(spec.stage_name() in work.skipped for work in able):
                    gaps[f"{spec.kind}, which was skipped"][name] = None
    return [Gap(what, list(names)) for what, names in gaps.items()]
