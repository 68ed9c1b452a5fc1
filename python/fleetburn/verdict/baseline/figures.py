"""Compares one GPU's figures with its baseline's, and says which could not be."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ...model.finding import Finding
from ...model.limits import Limits
from ...model.record import Record, Workload
from ...model.report import Compared
from ..rates import cpu_wait
from ..rules.thermal import throttling
from . import rule
from .pairs import Pair
from .works import NOT_RUN, Key, Work, works_of

MUCH_LONGER = 3  # times; a card that has had longer to warm up is slower

SAME_SETTINGS = "Run again with the baseline's profile, duration and settings."
ANOTHER_BASELINE = "Give a baseline in which this host passed."
_QUIET_BASELINE = "Take a new baseline, with no other work on the host's CPUs."
_SAME_POWER = "Restore the power limit and run again."
_SAME_CPUS = "Run again with the CPUs that the baseline had, or take a new baseline."
_NAMED = 6
_OF_LOADS = ("rate", "noisy", "cpu_paced")


class Entry(NamedTuple):
    workload: Workload
    compared: Compared
    kind: rule.Kind
    change: rule.Change
    excuse: float | None = None  # the wait for a CPU that may be why it is worse

    @property
    def is_over_limit(self) -> bool:
        return self.change.worse > self.change.limit

    @property
    def is_stray(self) -> bool:
        """Beyond both limit and noise, but no other figure of its GPU bears it out."""
        return self.compared.result == "unclear" and self.change.beyond(1) and not self.excuse


class _Measured(NamedTuple):
    workload: Workload
    name: str | None
    size: int | None
    before: rule.Figure
    after: rule.Figure
    change: rule.Change
    excuse: float | None

    @property
    def is_worse(self) -> bool:
        return self.change.beyond(1) and not self.excuse


@dataclass
class _Gaps:
    """Stages that were not compared, by the reason."""

    unlike: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    flawed: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    # Probes that both runs asked for. Unlike a rate, they have no peers and no known figure.
    unjudged: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def compare_figures(
    record: Record, pair: Pair, limits: Limits
) -> tuple[list[Entry], list[Finding]]:
    index, now = pair.now.identity.index, works_of(record, pair.now)
    if all(work.flaw == NOT_RUN for work in now.values()):
        return [], []  # the host's own findings say why it did no work
    if obstacle := _obstacle(pair):
        return [], [Finding("no_baseline", "incomplete", index, *obstacle)]
    gaps = _Gaps()
    then = works_of(pair.record, pair.then)
    measured = list(_measured(then, now, pair, gaps, limits))
    if pair.now.after is None or not all(stage.finished for stage in pair.now.stages):
        gaps.unlike.pop(_ONLY_THEN, None)  # this burn never came to them
    findings = list(_gap_findings(index, gaps, bool(measured)))
    watts, watts_then = pair.now.before.power_limit_w, pair.then.before.power_limit_w
    if watts and watts_then and watts != watts_then:
        measured = [each for each in measured if each.after.kind not in (*_OF_LOADS, "kernel")]
        message = (
            f"its power limit is {watts:g} W, and was {watts_then:g} W in the baseline, so the "
            "speed of its loads and kernels is not compared"
        )
        findings.append(Finding("no_baseline", "incomplete", index, message, _SAME_POWER))
    if measured:
        findings += _doubts(pair, limits)
        findings += _starved_then(index, [then[key] for key in now if key in then], limits)
    return _entries(index, measured), findings


def _obstacle(pair: Pair) -> tuple[str, str] | None:
    """Why none of its figures can be compared, and what to do."""
    if not pair.then.stages:
        return "it did no work in the baseline", ANOTHER_BASELINE
    if pair.then.visits > 1:
        return "not compared: another process used it during the baseline", ANOTHER_BASELINE
    return None


def _doubts(pair: Pair, limits: Limits) -> Iterator[Finding]:
    """A baseline that was slowed would hide a regression."""
    throttled = any(finding.severity == "fail" for finding in throttling(pair.then, limits))
    if throttled or pair.then.visits:
        cause = "it was throttled" if throttled else "another process used it for a moment"
        message = f"its baseline may be too slow, since {cause}"
        yield Finding("not_compared", "warn", pair.now.identity.index, message, ANOTHER_BASELINE)


def _starved_then(index: int, works: Sequence[Work], limits: Limits) -> Iterator[Finding]:
    if names := [w.workload.name for w in works if cpu_wait.starved(w.cpu_wait_percent, limits)]:
        why = _listed({"it waited for a CPU in": names})
        message = f"its baseline may be too slow, since {why}"
        yield Finding("not_compared", "warn", index, message, _QUIET_BASELINE)


_ONLY_NOW, _ONLY_THEN = "only this run has", "only the baseline has"


def _measured(
    then: Mapping[Key, Work], now: Mapping[Key, Work], pair: Pair, gaps: _Gaps, limits: Limits
) -> Iterator[_Measured]:
    settings = {(key.stage, key.peer): key.settings for key in then}
    # An application that never started has no version in its settings.
    not_run = {key.stage: work for key, work in then.items() if work.flaw == NOT_RUN}
    stages_then, stages_now = {key.stage for key in then}, {key.stage for key in now}
    cut_short = pair.record.state != "finished" or len(pair.then.stages) < len(pair.record.stages)
    for key, work in now.items():
        old = then.get(key) or not_run.get(key.stage)
        if not work.figures:
            if old and old.figures and not work.flaw:
                gaps.unlike[_ONLY_THEN].append(f"the figures of {key.stage}")
        elif old and old.flaw:
            gaps.flawed[f"the baseline {old.flaw} in"].append(key.stage)
        elif old and _lasted_unlike(old, work):
            lengths = f"{work.planned_s:.3g} s, and {old.planned_s:.3g} s in the baseline"
            gaps.unlike["the duration differs in"].append(f"{key.stage} ({lengths})")
        elif old:
            yield from _of_work(old, work, gaps, limits)
        elif (other := settings.get((key.stage, key.peer))) is not None:
            both = f"{key.settings}, and in the baseline {other}"
            kind = gaps.unlike if work.workload.unit else gaps.unjudged
            kind["the settings differ in"].append(f"{key.stage} ({both})")
        elif cut_short:
            gaps.flawed["the baseline broke off before"].append(key.stage)
        elif key.stage not in stages_then:  # otherwise its peer is new, which has its own finding
            gaps.unlike[_ONLY_NOW].append(key.stage)
    for key, work in then.items():
        if work.figures and key.stage not in stages_now:
            gaps.unlike[_ONLY_THEN].append(key.stage)


def _lasted_unlike(old: Work, new: Work) -> bool:
    """Only a load warms a card."""
    shorter, longer = sorted((old.planned_s, new.planned_s))
    return longer > MUCH_LONGER * shorter and bool(new.workload.unit) and not new.workload.is_copy


def _of_work(old: Work, new: Work, gaps: _Gaps, limits: Limits) -> Iterator[_Measured]:
    def label(name: str | None) -> str:
        return " ".join(filter(None, (new.workload.name, name)))

    for (name, size), after in new.figures.items():
        before = old.figures.get((name, size))
        if before and before.kind in _OF_LOADS and after.kind in _OF_LOADS:
            before = before._replace(kind=after.kind)  # the profile may since have made it noisy
        if not before or before[:3] != after[:3]:
            gaps.unlike[_ONLY_NOW].append(label(name) + " at some sizes" * (size is not None))
        elif change := rule.change(before, after, limits):
            wait = new.cpu_wait_percent
            excuse = wait if wait and _excuses(wait, before, after, change, limits) else None
            yield _Measured(new.workload, name, size, before, after, change, excuse)
        else:
            gaps.unlike["the baseline measured nothing in"].append(label(name))
    for name, size in old.figures:
        if (name, size) not in new.figures:
            gaps.unlike[_ONLY_THEN].append(label(name) + " at some sizes" * (size is not None))


def _excuses(
    wait: float, before: rule.Figure, after: rule.Figure, change: rule.Change, limits: Limits
) -> bool:
    needed = before.value * (1 - max(change.limit, change.noise) / 100)
    starved = cpu_wait.starved(wait, limits)
    return starved and change.beyond(1) and cpu_wait.explains(wait, after.value, needed)


def _gap_findings(index: int, gaps: _Gaps, compared: bool) -> Iterator[Finding]:
    if gaps.flawed:
        message = f"not compared: {_listed(gaps.flawed)}"
        yield Finding("no_baseline", "incomplete", index, message, ANOTHER_BASELINE)
    if gaps.unjudged:
        message = f"not compared: {_listed(gaps.unjudged)}"
        yield Finding("no_baseline", "incomplete", index, message, _SAME_CPUS)
    if gaps.unlike and compared:
        message = f"not compared: {_listed(gaps.unlike)}"
        yield Finding("not_compared", "warn", index, message, SAME_SETTINGS)
    elif not (compared or gaps.flawed or gaps.unjudged):
        why = _listed(gaps.unlike) or "this run measured no figure"
        message = f"nothing could be compared: {why}"
        yield Finding("no_baseline", "incomplete", index, message, SAME_SETTINGS)


def _listed(gaps: Mapping[str, Sequence[str]]) -> str:
    parts = []
    for reason, stages in gaps.items():
        names = list(dict.fromkeys(stages))
        most = 1 if names[0].endswith(")") else _NAMED  # those with their details are long
        more = len(names) - most
        parts.append(f"{reason} {', '.join(names[:most])}" + f" and {more} more" * (more > 0))
    return "; ".join(parts)


def _entries(gpu: int, measured: Sequence[_Measured]) -> list[Entry]:
    borne_out = _borne_out(measured) if any(each.change.beyond(1) for each in measured) else set()
    entries = []
    for place, (workload, name, size, before, after, change, excuse) in enumerate(measured):
        result: Literal["same", "better", "unclear", "regression"] = "same"
        if change.worse > change.limit:
            result = "regression" if place in borne_out else "unclear"
        elif -change.worse > max(change.limit, change.noise):
            result = "better"
        elif change.could_hide(1):
            result = "unclear"
        figures = after.size_unit, after.unit, before.value, after.value, *change[:3]
        compared = Compared(gpu, workload.name, name, size, *figures, result, workload.peer)
        entries.append(Entry(workload, compared, after.kind, change, excuse))
    return entries


def _borne_out(measured: Sequence[_Measured]) -> set[int]:
    """The places of the figures that are regressions."""
    series: dict[Hashable, list[int]] = defaultdict(list)
    kin: dict[rule.Kind, list[int]] = defaultdict(list)
    for place, each in sorted(enumerate(measured), key=lambda pair: pair[1].size or 0):
        series[each.workload, rule.without_variant(each.name or "")].append(place)
        if each.size is None and each.is_worse:
            kin[each.after.kind].append(place)

    def others(places: Sequence[int], own: int) -> list[rule.Change]:
        return [measured[place].change for place in places if place != own]

    found = set()
    for places in series.values():
        for rank, place in enumerate(places):
            own = measured[place]
            if not own.is_worse:
                continue
            sized, alone = own.size is not None, max(own.before.alone, own.after.alone)
            near = places[max(rank - 1, 0) : rank + 2] if sized else places
            family = [] if sized else kin[own.after.kind][:2]
            if rule.is_borne_out(own.change, alone, others(near, place), others(family, place)):
                found.add(place)
    return found
