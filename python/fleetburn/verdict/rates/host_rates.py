"""`slow`, as far as one record goes: its rates, and what can be held against them without a fleet.

A soak has a million rates in a thousand hosts, and few are near a limit. So they are kept as
columns of numbers, and only a stage that something speaks against has more.
"""

import math
import statistics
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, MutableSequence, Sequence
from dataclasses import dataclass, field, replace

from ...model.finding import RESET_AND_RETEST, Finding
from ...model.limits import Limits
from ...model.record import GpuRecord, Record, StageResult, Workload
from ...model.stage import ToleranceClass
from ..by_stage import subject
from ..digits import rate_text
from . import cpu_wait
from .peer_rates import card_of, grouped_stages, is_sound
from .standards import ceiling, expected_figure

_DECLARE = "Declare what it should reach, as expected_rates in the limits."
_ROUNDING = 1e-6

_Peers = list[tuple[float, tuple[int, ...]]]  # rates, with their ends


@dataclass(frozen=True)
class Doubt:
    """What the record alone says of a stage."""

    medians: tuple[float, ...] = (0, 0)  # of the host's other GPUs, by measure; 0 without any
    figure: tuple[str, float] | None = None
    no_work: Finding | None = None
    warning: Finding | None = None  # unless a comparison finds it slow
    not_compared: Finding | None = None  # unless the fleet has a peer


@dataclass(frozen=True)
class HostSpeeds:
    """The columns have an entry for each stage that a GPU ran."""

    gpus: MutableSequence[int] = field(default_factory=list)
    workloads: MutableSequence[Workload] = field(default_factory=list)
    places: MutableSequence[int] = field(default_factory=lambda: array("I"))  # in `groups`
    sound: bytearray = field(default_factory=bytearray)
    twice: bytearray = field(default_factory=bytearray)  # whether it was measured again
    # A column for each measure: the mean, then the worst sustained rate. NaN where there is none.
    rates: tuple[MutableSequence[float], ...] = field(
        default_factory=lambda: (array("d"), array("d"))
    )
    groups: list[tuple[Hashable, int]] = field(default_factory=list)  # and their leeway
    doubts: dict[int, Doubt] = field(default_factory=dict)  # by entry
    waits: dict[int, float] = field(default_factory=dict)  # of those that were starved of CPU
    # Each one's card, name and settings.
    applications: list[tuple[Hashable, str, str]] = field(default_factory=list)

    def largest_group(self) -> int:
        return max(Counter(self.places).values(), default=0)


def safe_shares(limits: Limits) -> tuple[float, ...]:
    """A rate above this share of its peers' median is no finding, by its leeway."""
    return tuple(
        1 - min(each.warn_under_peers, each.slow_percent) / 100 + _ROUNDING
        for each in limits.by_tolerance_class()
    )


def host_speeds(record: Record, limits: Limits) -> HostSpeeds:
    speeds, ran = HostSpeeds(), []
    places: dict[tuple[Hashable, int], int] = {}
    groups: dict[Hashable, _Neighbours] = defaultdict(_Neighbours)
    means, worsts = speeds.rates
    for gpu in record.gpus:
        for stage, ends, on_host, in_fleet in grouped_stages(record, gpu):
            if stage.skipped:
                continue
            mean, worst, sound = stage.best_rate, stage.worst_sustained_rate, is_sound(gpu, stage)
            if (wait := stage.cpu_wait_percent) and cpu_wait.starved(wait, limits):
                speeds.waits[len(means)], sound = wait, False
            tolerance_class = stage.workload.tolerance_class
            means.append(math.nan if mean is None else mean)
            worsts.append(math.nan if worst is None else worst)
            speeds.gpus.append(ends[0])
            speeds.workloads.append(stage.workload)
            speeds.places.append(places.setdefault((in_fleet, tolerance_class), len(places)))
            speeds.sound.append(sound)
            speeds.twice.append(stage.second_rate is not None)
            neighbours = groups[on_host]
            if sound:
                neighbours.add(ends, means[-1], worsts[-1])
            ran.append((gpu, stage, ends, tolerance_class, neighbours))
    speeds.groups.extend(places)
    speeds.applications.extend(_applications(record))
    # A starved rate is too low, if anything. So it may raise a standard, but not lower one.
    floors = {entry: ran[entry][-1].medians(ran[entry][2])[0] for entry in speeds.waits}
    for entry, floor in floors.items():
        gpu, stage, ends, _, neighbours = ran[entry]
        if is_sound(gpu, stage) and means[entry] >= floor:
            neighbours.add(ends, means[entry], worsts[entry])
    examiner = _Examiner(limits)
    for entry, (each, mean, worst) in enumerate(zip(ran, means, worsts, strict=True)):
        doubt = examiner.doubt(*each, mean, worst)
        if floors.get(entry) == 0 and not expected_figure(*each[:2], limits):
            warning = _all_starved(*each[:2], speeds.waits[entry])
            doubt = replace(doubt or Doubt(), warning=warning)
        if doubt:
            speeds.doubts[entry] = doubt
    return speeds


def _applications(record: Record) -> Iterable[tuple[Hashable, str, str]]:
    places = [place for place, spec in enumerate(record.stages) if spec.is_application]
    return dict.fromkeys(
        (card_of(record, gpu), stage.workload.name, stage.workload.settings)
        for gpu in record.gpus
        for place in places
        for stage in gpu.stages[place : place + 1]
        if stage.rate
    )


def _all_starved(gpu: GpuRecord, stage: StageResult, wait: float) -> Finding:
    message = (
        f"{subject(gpu, stage)} {cpu_wait.waited(wait)}, "
        "and has no peer in this host that did not, so a slow GPU may not show"
    )
    return Finding("busy", "warn", gpu.identity.index, message, cpu_wait.ADVICE)


class _Neighbours:
    """The rates of one kind of work on one host that can set a standard."""

    def __init__(self) -> None:
        self._rates: tuple[_Peers, _Peers] = [], []
        self._medians: dict[int, Sequence[float]] = {}
        self.top_mean = self.top_worst = 0.0

    def add(self, ends: tuple[int, ...], mean: float, worst: float) -> None:
        self._medians.clear()
        if mean > 0:
            self._rates[0].append((mean, ends))
            if mean > self.top_mean:
                self.top_mean = mean
        if worst > 0:
            self._rates[1].append((worst, ends))
            if worst > self.top_worst:
                self.top_worst = worst

    def medians(self, ends: tuple[int, ...]) -> tuple[float, ...]:
        """Either end of a copy may be the bad one, and its other copies must not vouch for it."""
        return tuple(map(max, zip(*map(self._medians_without, ends), strict=True)))

    def _medians_without(self, gpu: int) -> Sequence[float]:
        if gpu not in self._medians:
            others = ([rate for rate, ends in rates if gpu not in ends] for rates in self._rates)
            self._medians[gpu] = [statistics.median(rates or [0.0]) for rates in others]
        return self._medians[gpu]

    def has_peer(self, ends: tuple[int, ...], mean: float, worst: float) -> bool:
        for own, rates in zip((mean, worst), self._rates, strict=True):
            for _, others in () if math.isnan(own) else rates:
                if ends[0] not in others or ends[-1] not in others:
                    return True
        return False


class _Examiner:
    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._of_peers = safe_shares(limits)
        self._of_figure = [
            1 - each.fail_under_known / 100 + _ROUNDING for each in limits.by_tolerance_class()
        ]

    def doubt(
        self,
        gpu: GpuRecord,
        stage: StageResult,
        ends: tuple[int, ...],
        tolerance_class: int,
        neighbours: _Neighbours,
        mean: float,
        worst: float,
    ) -> Doubt | None:
        """Every comparison with NaN is false, so a rate that is absent is never short."""
        workload = stage.workload
        needs_rate = workload.unit and not stage.wrong  # a program's wrong run gives none
        if stage.finished and not (stage.checked > 0 and (mean > 0 or not needs_rate)):
            message = f"{subject(gpu, stage)} finished no verified work"
            return Doubt(no_work=Finding("slow", "fail", ends[0], message, RESET_AND_RETEST))
        if math.isnan(mean) and math.isnan(worst):
            return None
        share, medians = self._of_peers[tolerance_class], None
        if mean < neighbours.top_mean * share or worst < neighbours.top_worst * share:
            exact = neighbours.medians(ends)
            medians = exact if mean < exact[0] * share or worst < exact[1] * share else None
        if figure := expected_figure(gpu, stage, self._limits):
            floor = figure[1] * self._of_figure[tolerance_class]
            short = medians or mean < floor or worst < floor
            return Doubt(medians or (0, 0), figure) if short else None

        most, rate = ceiling(gpu, stage, self._limits), worst if math.isnan(mean) else mean
        if most and rate < (floor := most.rate * most.percent / 100):
            message = (
                f"{subject(gpu, stage)} ran at {rate_text(rate)} {workload.unit}, "
                f"{100 * rate / most.rate:.0f}% of what {most.of} allows; "
                f"under {most.percent:g}% warns"
            )
            finding = Finding("slow", "warn", ends[0], message, _DECLARE, rate, round(floor, 4))
            return Doubt(medians or (0, 0), warning=finding)
        if (most and tolerance_class == ToleranceClass.COPY) or neighbours.has_peer(
            ends, mean, worst
        ):
            return Doubt(medians) if medians else None
        message = f"{subject(gpu, stage)} has no peer and no known figure to be compared with"
        return Doubt(not_compared=Finding("not_compared", "info", ends[0], message, _DECLARE))
