"""Finds the stages of a plan that a GPU's run left out, or ran for less time."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ...model.finding import first_few
from ...model.host_run import Card, HostRun
from ...model.plan import Plan
from ...model.stage import MODERN_CAPABILITY, StageSpec, total_seconds
from ...model.stage_types import stage_types

_NODE_PROFILE = "node"
_ROUNDING = 1 - 1e-6  # scaling a plan changes the last digits of its durations


class Coverage:
    """Remembers its answers, since a fleet has thousands of GPUs but only a few plans."""

    def __init__(self) -> None:
        # The values hold on to the plans, whose identities are in the keys.
        self._answers: dict[object, tuple[str, object]] = {}

    def shortfall(
        self,
        run: HostRun,
        card: Card,
        wanted: Sequence[StageSpec],
        only: tuple[str, ...] = (),
        also: tuple[str, ...] = (),
    ) -> str:
        """Say what the card's run lacks of the `wanted` stages, or of those that `only` names.

        A stage that the GPU had to skip counts as run, and so does one that the run's profile did
        not have yet, unless `only` or `also` names it or `wanted` insists on it. The stages that
        leave the GPUs idle are left to `load_shortfall`.
        """
        work, ran = run.work_of(card), run.plan.stages if run.plan else ()
        if not work.finished:
            return "it did not finish the plan"
        missed, gpus = work.skipped if only else (*work.left_out, *also), run.machine.gpu_count
        is_alone = len(run.cards) == 1
        excused = tuple(name for name in run.predates if name not in also)
        key = (
            id(ran),
            id(wanted),
            only,
            missed,
            card.capability,
            gpus,
            is_alone,
            excused,
            work.skipped,
        )
        if key not in self._answers:
            possible = [
                spec
                for spec in wanted
                if spec.scope != "host"
                and not spec.skip_reason(card.capability, gpus)
                and (spec.is_essential or spec.stage_name() not in excused)
            ]
            insisted = {s.stage_name() for s in possible if s.requirement and s.is_essential}
            missed = (*missed, *insisted.intersection(work.skipped))
            capability = card.capability or MODERN_CAPABILITY
            # If a name is not that of a planned stage, the whole plan is needed.
            if only and {*only} <= {spec.stage_name(capability) for spec in wanted}:
                possible = [spec for spec in wanted if spec.stage_name(capability) in only]
            spent = _on_lone_gpu(ran) if is_alone and not _time_together(wanted) else ran
            self._answers[key] = _shortfall(spent, possible, missed, capability), (ran, wanted)
        return self._answers[key][0]


def load_shortfall(run: HostRun, wanted: Sequence[StageSpec], faulty: HostRun | None = None) -> str:
    """Say what the run lacks of the `wanted` stages' loads on the CPUs, memory and drive.

    A load that the run was allowed to skip counts as run, unless `wanted` insists on it, or the
    `faulty` run, which is to be cleared, had a folder for it.
    """
    if not (loading := [spec for spec in wanted if spec.host_loads]):
        return ""
    missed = set()
    for spec in loading:
        name = spec.stage_name()
        now, is_optional = run.loaded(name), spec.when_selected() != spec
        may_skip = is_optional and not (faulty and faulty.plan and faulty.plan.disk_dir)
        if now and now.outcome in ("wrong", "hang", "crash", "io_error"):
            return f"{name} failed"
        if not (now and (now.is_right or (now.is_skipped and may_skip))):
            missed.add(name)
    ran = run.plan.stages if run.plan else ()
    return _shortfall(ran, loading, missed, MODERN_CAPABILITY)


def stages_left_out(
    planned: Collection[str], gpus: int
) -> Iterator[tuple[type[StageSpec] | None, str]]:
    """Yield each stage type that such a host could have run more of, with what was not tested.

    If none of those that load the node was planned, one line without a type stands for them all.
    """
    kinds = list(stage_types())
    of_node = [kind for kind in kinds if kind.default_profile == _NODE_PROFILE]
    if not any(kind.has_name(name) for kind in of_node for name in planned):
        yield None, f"load on the CPUs, memory and drives, as in the profile {_NODE_PROFILE}"
        kinds = [kind for kind in kinds if kind not in of_node]
    for kind in kinds:
        is_possible = gpus > 1 or kind.scope != "host_gpus"
        is_possible = is_possible or not all(map(needs_several_gpus, kind.each_variant()))
        if is_possible and (what := kind.left_out(planned)):
            yield kind, what


def needs_several_gpus(spec: StageSpec) -> bool:
    return spec.scope == "host_gpus" and bool(spec.skip_reason(None, 1))


def _time_together(stages: Sequence[StageSpec]) -> float:
    return total_seconds(spec for spec in stages if needs_several_gpus(spec))


def _on_lone_gpu(stages: Sequence[StageSpec]) -> Sequence[StageSpec]:
    """A lone GPU gives the time of the stages for several GPUs to the others."""
    whole = total_seconds(stages)
    scale = whole / ((whole - _time_together(stages)) or whole or 1)
    return [replace(spec, duration_s=spec.duration_s * scale) for spec in stages]


def why_no_proof(run: HostRun) -> str:
    """Say why a run can pass nothing and clear nothing. The text is empty if it can."""
    if run.damage:
        return "that run cannot count"
    return "its NCCL ranks shared a GPU, as in a test of fleetburn" if run.shares_gpus else ""


def lacking_stages(
    ran: Sequence[StageSpec], wanted: Sequence[StageSpec], capability: int
) -> tuple[StageSpec, ...]:
    """Return the stages that `ran` would need as well, each for the time that it lacks."""
    times = _times(ran, wanted, capability)
    return tuple(replace(spec, duration_s=needs - has) for spec, has, needs in times)


def is_narrowed(plan: Plan, whole: Plan) -> bool:
    """Return True if the plan is a part of the other, as in a retest of only the failed stages."""
    names, all_names = ({spec.stage_name() for spec in each.stages} for each in (plan, whole))
    return names < all_names and plan.duration_s * _ROUNDING <= whole.duration_s


def _times(
    ran: Sequence[StageSpec], wanted: Sequence[StageSpec], capability: int
) -> Iterator[tuple[StageSpec, float, float]]:
    """Yield each wanted stage that fell short, with the seconds that it had and that it needs."""
    done, totals = _seconds(ran), _seconds(wanted)
    for spec in totals:
        has = sum(seconds for each, seconds in done.items() if each.covers(spec, capability))
        needs = sum(seconds for each, seconds in totals.items() if each.covers(spec, capability))
        if has < needs * _ROUNDING:
            yield spec, has, needs


def _shortfall(
    ran: Sequence[StageSpec], wanted: Sequence[StageSpec], missed: Collection[str], capability: int
) -> str:
    done = [spec for spec in ran if spec.stage_name(capability) not in missed]
    absent: dict[str, None] = {}
    short: dict[str, str] = {}
    for spec, has, needs in _times(done, wanted, capability):
        name = spec.stage_name(capability)
        if has:
            short[name] = f"{name} ran for only {duration_text(has)} of {duration_text(needs)}"
        elif any(each.stage_name(capability) == name for each in done):
            short[name] = f"{name} ran with other settings"
        else:
            absent[name] = None
    texts = [f"{first_few(list(absent), 4)} did not run"] if absent else []
    if short:
        more = f", and {len(short) - 1} more stages fell short" if len(short) > 1 else ""
        texts.append(next(iter(short.values())) + more)
    return "; ".join(texts)


def _seconds(stages: Sequence[StageSpec]) -> dict[StageSpec, float]:
    """Add up a profile's repeats."""
    totals: dict[StageSpec, float] = defaultdict(float)
    for spec in stages:
        totals[replace(spec, duration_s=0)] += spec.duration_s
    return totals


def duration_text(seconds: float) -> str:
    """Return 2.5 s, 90 s, 20 min or 1.5 h."""
    size, unit = (3600, "h") if seconds >= 3599.5 else (60, "min") if seconds >= 120 else (1, "s")
    return f"{round(seconds / size, 2):g} {unit}"
