"""Compares one GPU's measurements with its baseline's, and reports those that it cannot compare."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ...model.finding import Advice, Finding, first_few
from ...model.limits import Limits
from ...model.record import Record, Workload
from ...model.report import Compared, Remeasured
from ...model.stage_types import is_newer_than_first_release
from ..rates.cpu_wait import explains, is_starved
from ..rules.thermal import throttling
from . import rule
from .pairs import Pair
from .phrases import amount
from .repeats import a_shared_core_explains, at_their_best, recovered, worse_only_at_times
from .rule import Delta, Measurement
from .works import NOT_RUN, StageSummary, Summaries, works_of

MUCH_LONGER = 3  # a load this many times longer is not comparable: a warmer card is slower

SAME_SETTINGS = Advice("retest", "Run again with the baseline's profile, duration and settings.")
ANOTHER_BASELINE = Advice("retest", "Use a baseline in which this host passed.")
_QUIET_BASELINE = Advice("retest", "Take a new baseline, with no other work on the host's CPUs.")
_SAME_POWER = Advice("fix_software", "Restore the power limit and run again.")
_SAME_CPUS = Advice(
    "retest", "Run again with the CPUs that the baseline had, or take a new baseline."
)
_LOAD_KINDS = {"rate", "noisy", "cpu_paced"}
_ONLY_NOW, _ONLY_THEN = "only this run has", "only the baseline has"

_Result = Literal["same", "better", "unclear", "regression"]


class Entry(NamedTuple):
    """Holds one measurement as this run and the baseline made it, and how it changed."""

    gpu: int
    workload: Workload
    name: str | None
    size: int | None
    before: Measurement
    after: Measurement
    change: Delta
    result: _Result  # a loss is "unclear" until it is confirmed
    cpu_wait: float | None  # the percentage of CPU wait, if that may explain the loss
    only_at_times: bool = False  # its best rounds matched the baseline's
    may_be_from_shared_core: bool = False  # True only if all of its GPU's losses may be

    def row(self) -> tuple[Any, ...]:
        """Return the fields of `Compared`."""
        gpu, workload, name, size, before, after, change, result, *_ = self
        figures = after.size_unit, after.unit, before.value, after.value, *change[:3]
        return gpu, workload.name, name, size, *figures, result, workload.peer

    @property
    def key(self) -> tuple[int, str, str | None, int | None]:
        """Return the first fields of `Remeasured`."""
        return self.gpu, self.workload.name, self.name, self.size

    @property
    def compared(self) -> Compared:
        return Compared(*self.row())

    @property
    def is_over_limit(self) -> bool:
        return self.change.worse > self.change.limit

    @property
    def is_worse(self) -> bool:
        return self.change.exceeds(1) and not self.cpu_wait

    @property
    def is_outlier(self) -> bool:
        """Return True if it exceeds limit and noise, but this GPU alone does not confirm it."""
        return self.result == "unclear" and self.is_worse


@dataclass
class _Gaps:
    """Lists the stages that could not be compared, by reason."""

    differing: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    bad_baseline: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    # Probes whose settings changed. They have no peers or known rate, so nothing else judges them.
    changed_probes: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def compare_figures(
    record: Record, pair: Pair, limits: Limits
) -> tuple[list[Entry], list[Finding], list[Remeasured]]:
    index, now = pair.now.identity.index, works_of(record, pair.now)
    if all(stage.why_unusable == NOT_RUN for stage in now.values()):
        return [], [], []  # the host's own findings say why it did no work
    if not pair.then.stages or pair.then.visits > 1:
        what = "another process used" if pair.then.stages else "no stage ran on"
        message = f"not compared: {what} this GPU in the baseline"
        return [], [Finding.of("no_baseline", "incomplete", index, message, ANOTHER_BASELINE)], []
    gaps = _Gaps()
    then = works_of(pair.record, pair.then)
    measured = list(_compare_stages(then, now, pair, gaps, limits))
    if pair.now.after is None or not all(stage.finished for stage in pair.now.stages):
        gaps.differing.pop(_ONLY_THEN, None)  # this burn ended before those stages
    findings = list(_gap_findings(index, gaps, bool(measured)))
    watts, watts_then = pair.now.before.power_limit_w, pair.then.before.power_limit_w
    if watts and watts_then and watts != watts_then:
        measured = [each for each in measured if each.after.kind not in (*_LOAD_KINDS, "kernel")]
        message = (
            f"the power limit is {watts:g} W, but was {watts_then:g} W in the baseline, so "
            "compute, memory and kernel speeds were not compared"
        )
        findings.append(Finding.of("no_baseline", "incomplete", index, message, _SAME_POWER))
    if measured:
        findings += _slow_baseline(pair, limits)
        findings += _starved_baseline(index, [then[key] for key in now if key in then], limits)
    for position in _confirmed(measured):
        measured[position] = measured[position]._replace(result="regression")
    # This comes last, so that a loss which stays keeps the confirmation that it had at first.
    remeasured: list[Remeasured] = []
    regressed = {entry.workload for entry in measured if entry.result == "regression"}
    for key, stage in now.items():
        if stage.repeats and key in then:
            remeasured += _take_repeats(measured, then[key], stage, limits)
        if stage.workload in regressed and key in then and _may_share_its_cores(record):
            _doubt_losses_at_times(measured, then[key], stage, limits)
    if _may_share_its_cores(record) and _has_only_losses_of_a_shared_core(measured):
        measured = [each._replace(may_be_from_shared_core=True) for each in measured]
    return measured, findings, remeasured


def _may_share_its_cores(record: Record) -> bool:
    platform = record.node and record.node.before.platform
    return bool(platform and platform.is_virtual)


def _has_only_losses_of_a_shared_core(measured: Sequence[Entry]) -> bool:
    """Tails are left out, since a shared core can lengthen them by any factor."""
    losses = [each for each in measured if each.is_worse and each.before.kind != "tail"]
    return bool(losses) and all(
        a_shared_core_explains(each.before, each.size, each.after.value) for each in losses
    )


def _doubt_losses_at_times(
    measured: list[Entry], old: StageSummary, new: StageSummary, limits: Limits
) -> None:
    """Make them unclear, since a shared core looks like a driver that is slow at times."""
    before = at_their_best(old.figures, old.repeats)
    doubted = worse_only_at_times(before, new.figures, new.repeats, limits)
    for position, entry in enumerate(measured):
        is_regression = entry.workload == new.workload and entry.result == "regression"
        if is_regression and (entry.name, entry.size) in doubted:
            measured[position] = entry._replace(result="unclear", only_at_times=True)


def _take_repeats(
    measured: list[Entry], old: StageSummary, new: StageSummary, limits: Limits
) -> Iterator[Remeasured]:
    """Replace each entry of this stage that recovered, and list the values of all its losses."""
    # A stage that ran several times has one merged repeat. That counts as the two that a latency
    # needs to recover, since a single quiet moment cannot explain it.
    repeats = new.repeats * min(new.runs, 2)
    later = recovered(at_their_best(old.figures, old.repeats), new.figures, repeats, limits)
    for position, entry in enumerate(measured):
        if entry.workload == new.workload and entry.is_over_limit:
            key = entry.name, entry.size
            values = tuple(each[key].value for each in (new.figures, *new.repeats) if key in each)
            if key in later and (change := rule.change(entry.before, later[key], limits)):
                result = _result(change)
                measured[position] = entry._replace(after=later[key], change=change, result=result)
            units = entry.after.size_unit, entry.after.unit
            yield Remeasured(*entry.key, *units, values, key in later)


def _slow_baseline(pair: Pair, limits: Limits) -> Iterator[Finding]:
    """Warn if the baseline was slowed down, which would hide a regression."""
    throttled = any(finding.severity == "fail" for finding in throttling(pair.then, limits))
    if throttled or pair.then.visits:
        cause = "was throttled" if throttled else "was briefly used by another process"
        message = f"the baseline may be too slow, because the GPU {cause}"
        yield Finding.of("not_compared", "warn", pair.now.identity.index, message, ANOTHER_BASELINE)


def _starved_baseline(index: int, old: Sequence[StageSummary], limits: Limits) -> Iterator[Finding]:
    if names := [each.workload.name for each in old if is_starved(each.cpu_wait_percent, limits)]:
        why = _listed({"it waited for a CPU in": names})
        message = f"the baseline may be too slow, because {why}"
        yield Finding.of("not_compared", "warn", index, message, _QUIET_BASELINE)


def _compare_stages(
    then: Summaries, now: Summaries, pair: Pair, gaps: _Gaps, limits: Limits
) -> Iterator[Entry]:
    settings = {(key.stage, key.peer): key.settings for key in then}
    # An application that never started has no version in its settings.
    not_run = {key.stage: stage for key, stage in then.items() if stage.why_unusable == NOT_RUN}
    stages_then, stages_now = {key.stage for key in then}, {key.stage for key in now}
    cut_short = pair.record.state != "finished" or len(pair.then.stages) < len(pair.record.stages)
    for key, stage in now.items():
        old = then.get(key) or not_run.get(key.stage)
        if not stage.figures:
            if old and old.figures and not stage.why_unusable:
                gaps.differing[_ONLY_THEN].append(f"measurements for {key.stage}")
        elif old and old.why_unusable:
            gaps.bad_baseline[f"the baseline {old.why_unusable} in"].append(key.stage)
        elif old and _durations_differ(old, stage):
            lengths = f"{amount(stage.planned_s)} s, but {amount(old.planned_s)} s in the baseline"
            gaps.differing["the duration differs in"].append(f"{key.stage} ({lengths})")
        elif old:
            yield from _compare_stage(pair.now.identity.index, old, stage, gaps, limits)
        elif (other := settings.get((key.stage, key.peer))) is not None:
            both = f"{key.settings}; in the baseline: {other}"
            is_probe = not (stage.workload.unit or stage.workload.is_host_wide)
            kind = gaps.changed_probes if is_probe else gaps.differing
            kind["the settings differ in"].append(f"{key.stage} ({both})")
        elif stage.workload.is_host_wide and key.stage not in stages_then and not cut_short:
            continue  # an earlier release, or a host without NCCL, ran no collectives
        elif pair.record.is_of_first_release and is_newer_than_first_release(key.stage):
            continue
        elif cut_short:
            gaps.bad_baseline["the baseline ended before"].append(key.stage)
        elif key.stage not in stages_then:  # otherwise its peer is new, which is reported elsewhere
            gaps.differing[_ONLY_NOW].append(key.stage)
    for key, stage in then.items():
        if stage.figures and key.stage not in stages_now:
            gaps.differing[_ONLY_THEN].append(key.stage)


def _durations_differ(old: StageSummary, new: StageSummary) -> bool:
    """Return True if one ran much longer. Probes and copies do not heat a card, so are exempt."""
    shorter, longer = sorted((old.planned_s, new.planned_s))
    return longer > MUCH_LONGER * shorter and bool(new.workload.unit) and not new.workload.is_copy


def _compare_stage(
    gpu: int, old: StageSummary, new: StageSummary, gaps: _Gaps, limits: Limits
) -> Iterator[Entry]:
    def label(name: str | None, size: int | None = None) -> str:
        sizes = None if size is None else "at some sizes"
        return " ".join(filter(None, (new.workload.name, name, sizes)))

    earlier = at_their_best(old.figures, old.repeats)
    for (name, size), after in new.figures.items():
        before = earlier.get((name, size))
        if before and before.kind != after.kind and {before.kind, after.kind} <= _LOAD_KINDS:
            before = before._replace(kind=after.kind)  # the profile may have made it noisy since
        if not rule.is_alike(before, after):
            gaps.differing[_ONLY_NOW].append(label(name, size))
        elif change := rule.change(before, after, limits):
            wait = _explaining_wait(new.cpu_wait_percent, before, after, change, limits)
            yield Entry(gpu, new.workload, name, size, before, after, change, _result(change), wait)
        else:
            gaps.differing["the baseline measured nothing in"].append(label(name))
    for name, size in old.figures:
        if (name, size) not in new.figures:
            gaps.differing[_ONLY_THEN].append(label(name, size))


def _explaining_wait(
    wait: float | None, before: Measurement, after: Measurement, change: Delta, limits: Limits
) -> float | None:
    if not (wait and is_starved(wait, limits) and change.exceeds(1)):
        return None
    needed = before.value * (1 - max(change.limit, change.noise) / 100)
    return wait if explains(wait, after.value, needed) else None


def _gap_findings(index: int, gaps: _Gaps, compared: bool) -> Iterator[Finding]:
    for stages, advice in (gaps.bad_baseline, ANOTHER_BASELINE), (gaps.changed_probes, _SAME_CPUS):
        if stages:
            message = f"not compared: {_listed(stages)}"
            yield Finding.of("no_baseline", "incomplete", index, message, advice)
    if gaps.differing and compared:
        message = f"not compared: {_listed(gaps.differing)}"
        yield Finding.of("not_compared", "warn", index, message, SAME_SETTINGS)
    elif not (compared or gaps.bad_baseline or gaps.changed_probes):
        why = _listed(gaps.differing) or "this run has no measurements"
        message = f"nothing could be compared: {why}"
        yield Finding.of("no_baseline", "incomplete", index, message, SAME_SETTINGS)


def _listed(gaps: Mapping[str, Sequence[str]]) -> str:
    parts = []
    for reason, stages in gaps.items():
        names = list(dict.fromkeys(stages))
        has_details = names[0].endswith(")")  # those are long, so only one is shown
        parts.append(f"{reason} {first_few(names, 1) if has_details else first_few(names)}")
    return "; ".join(parts)


def _result(change: Delta) -> _Result:
    if change.worse > change.limit:
        return "unclear"
    if -change.worse > max(change.limit, change.noise):
        return "better"
    return "unclear" if change.could_hide(1) else "same"


def _confirmed(measured: Sequence[Entry]) -> set[int]:
    """Return the indexes in `measured` of the regressions that other measurements confirm."""
    if not any(each.is_worse for each in measured):
        return set()
    series: dict[Hashable, list[int]] = defaultdict(list)
    same_family: dict[rule.Kind, list[int]] = defaultdict(list)
    for index, each in sorted(enumerate(measured), key=lambda pair: pair[1].size or 0):
        series[each.workload, rule.without_variant(each.name or "")].append(index)
        if each.size is None and each.is_worse:
            same_family[each.after.kind].append(index)

    def others(indexes: Sequence[int], own: int) -> list[Delta]:
        return [measured[index].change for index in indexes if index != own]

    found = set()
    for indexes in series.values():
        for rank, index in enumerate(indexes):
            own = measured[index]
            if not own.is_worse:
                continue
            sized, factor = own.size is not None, max(own.before.certain_at, own.after.certain_at)
            near = indexes[max(rank - 1, 0) : rank + 2] if sized else indexes
            family = [] if sized else same_family[own.after.kind][:2]
            if rule.is_confirmed(own.change, factor, others(near, index), others(family, index)):
                found.add(index)
    return found
