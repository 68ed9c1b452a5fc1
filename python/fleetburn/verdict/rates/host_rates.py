"""Tabulates one host's rates, for the rule `slow`.

A soak of a thousand hosts has a million rates, and few are near a limit. So rates are kept as
columns of numbers, and only a stage that may be slow gets an object.
"""

import functools
import itertools
import math
from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, MutableSequence, Sequence
from dataclasses import dataclass, field, replace

from ...model.finding import Finding
from ...model.limits import Limits
from ...model.record import GpuRecord, Record, StageResult
from ..by_stage import stage_label
from . import cpu_wait, slowdowns
from .layout import GpuSetup, HostSetup, Layout, layout_of
from .local_check import Bars, HeldTo, LocalChecker, LocalResult, SharedBars
from .local_peers import LocalPeers
from .peer_rates import card_key, is_valid, pcie_link
from .power import power_limit_of

_CLOCK_SETTING = 0x2  # NVML's clock event for application clocks and locked clocks

_Column = MutableSequence[float]


@dataclass(frozen=True)
class HostSpeeds:
    """Holds a host's rates in columns, which have the same entries as those of its layout."""

    layout: Layout
    sound: bytearray = field(default_factory=bytearray)  # whether it counts towards medians
    remeasured: bytearray = field(default_factory=bytearray)
    power_limited: bytearray = field(default_factory=bytearray)  # whether it may have been
    held_to: bytearray = field(default_factory=bytearray)  # `HeldTo` bits, without other hosts
    # A column for each measure: the mean, then the worst sustained rate. NaN where there is none.
    rates: tuple[_Column, _Column] = field(default_factory=lambda: (array("d"), array("d")))
    doubts: dict[int, LocalResult] = field(default_factory=dict)  # by entry
    waits: dict[int, float] = field(default_factory=dict)  # by entry, if it was starved of CPU
    slowed: dict[int, list[slowdowns.Slowdown]] = field(default_factory=dict)  # by entry
    # The card, stage name and settings of each application that has a rate.
    applications: list[tuple[Hashable, str, str]] = field(default_factory=list)
    locked_clocks: set[int] = field(
        default_factory=set
    )  # the GPUs whose clocks a setting held down
    unjudged: set[int] = field(default_factory=set)  # the entries of ranks that shared a GPU
    had_visitors: bool = False

    @functools.cached_property
    def means_by_group(self) -> dict[int, list[float]]:
        means = defaultdict(list)
        for place, mean in itertools.compress(
            zip(self.layout.places, self.rates[0], strict=True), self.sound
        ):
            means[place].append(mean)
        return means

    def local_peers(self) -> Mapping[int, LocalPeers]:
        """Return the sound rates, by their number in `places_on_host`."""
        peers: dict[int, LocalPeers] = defaultdict(LocalPeers)
        entries = zip(self.layout.places_on_host, self.layout.ends, *self.rates, strict=True)
        for place, ends, mean, worst in itertools.compress(entries, self.sound):
            peers[place].add(ends, mean, worst)
        return peers


_Run = tuple[LocalChecker, StageResult, Bars]  # what the check of one entry needs


def host_speeds(record: Record, limits: Limits) -> HostSpeeds:
    shared_bars: SharedBars = {}
    runs: list[_Run] = []
    setups = [_setup(LocalChecker(gpu, limits, shared_bars), runs) for gpu in record.gpus]
    server, count = record.server[1], record.facts.gpu_count if record.facts else None
    speeds = HostSpeeds(
        layout_of(HostSetup(record.simulated, server, count, tuple(setups))),
        applications=list(_applications(record)),
        locked_clocks={gpu.identity.index for gpu in record.gpus if _has_locked_clocks(gpu)},
        had_visitors=any(gpu.visits for gpu in record.gpus),
    )
    _tabulate(speeds, runs)
    _check_within_host(speeds, runs)
    return speeds


def _setup(checker: LocalChecker, runs: list[_Run]) -> GpuSetup:
    """Describe the checker's GPU for the layout, and append the stages that it ran to `runs`."""
    gpu, stages = checker.gpu, []
    for stage in gpu.stages:
        bars = None if stage.skipped else checker.bars(stage.workload)
        stages.append((stage.workload, not bars, bars.exact_rate if bars else None))
        if bars:
            runs.append((checker, stage, bars))
    card, limit_w = gpu.identity, power_limit_of(gpu)
    return GpuSetup(card.index, card.name, card.pci_id, limit_w, pcie_link(gpu), tuple(stages))


def _tabulate(speeds: HostSpeeds, runs: Sequence[_Run]) -> None:
    """Give `speeds` an entry for each stage that ran."""
    means, worsts = speeds.rates
    for entry, (checker, stage, _) in enumerate(runs):
        workload, sound = stage.workload, is_valid(checker.gpu, stage)
        if workload.is_host_wide:
            sound = sound and workload.standard and not speeds.had_visitors
            speeds.unjudged.update(() if workload.standard else [entry])
        if (wait := stage.cpu_wait_percent) and cpu_wait.is_starved(wait, checker.limits):
            speeds.waits[entry], sound = wait, False
        if checker.slowdowns and not workload.is_copy:
            speeds.slowed[entry] = slowdowns.during(stage, checker.slowdowns)
        mean, worst = stage.best_rate, stage.worst_sustained_rate
        means.append(math.nan if mean is None else mean)
        worsts.append(math.nan if worst is None else worst)
        speeds.sound.append(sound)
        speeds.remeasured.append(stage.second_rate is not None)
        speeds.power_limited.append(checker.power.may_have_limited(stage))


def _check_within_host(speeds: HostSpeeds, runs: Sequence[_Run]) -> None:
    (means, worsts), peers = speeds.rates, speeds.local_peers()
    places, ends = speeds.layout.places_on_host, speeds.layout.ends
    # Waiting for a CPU only lowers a rate, so such a rate may raise the median but not lower it.
    peer_medians = {e: peers[places[e]].medians(ends[e])[0] for e in speeds.waits}
    for entry, median in peer_medians.items():
        checker, stage, _ = runs[entry]
        if is_valid(checker.gpu, stage) and means[entry] >= median:
            peers[places[entry]].add(ends[entry], means[entry], worsts[entry])
    for entry, (checker, stage, bars) in enumerate(runs):
        held_to, result = checker.check(
            stage, bars, ends[entry], peers[places[entry]], means[entry], worsts[entry]
        )
        speeds.held_to.append(0 if entry in speeds.unjudged else held_to)
        if peer_medians.get(entry) == 0 and not held_to & (HeldTo.KNOWN | HeldTo.DECLARED):
            warning = _all_starved(checker.gpu, stage, speeds.waits[entry])
            result = replace(result or LocalResult(), verdict=warning)
        if result:
            speeds.doubts[entry] = result


def _has_locked_clocks(gpu: GpuRecord) -> bool:
    events = gpu.telemetry.clock_events or ()
    return any(e.bit == _CLOCK_SETTING and e.seconds > gpu.loaded_s / 2 for e in events)


def _applications(record: Record) -> Iterable[tuple[Hashable, str, str]]:
    positions = [n for n, spec in enumerate(record.stages) if spec.is_application]
    return dict.fromkeys(
        (card_key(record, gpu), stage.workload.name, stage.workload.settings)
        for gpu in record.gpus
        for position in positions
        for stage in gpu.stages[position : position + 1]
        if stage.rate
    )


def _all_starved(gpu: GpuRecord, stage: StageResult, wait: float) -> Finding:
    message = (
        f"{stage_label(gpu, stage)} {cpu_wait.waited(wait)}, "
        "and this host has no undisturbed peer, so a slow GPU could go unnoticed"
    )
    return Finding.of("busy", "warn", gpu.identity.index, message, cpu_wait.ADVICE)
