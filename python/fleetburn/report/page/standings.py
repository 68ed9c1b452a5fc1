"""Each GPU's place in each rate, as far as one record can tell."""

import functools
import math
from array import array
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from ...model.limits import Limits
from ...model.record import GpuRecord, Record, StageResult, Workload
from ...verdict.baseline.phrases import amount
from ...verdict.rates.host_rates import HostSpeeds
from ...verdict.rates.peer_rates import grouped_stages
from ...verdict.rates.standards import ceiling, expected_figure


class Kind(NamedTuple):
    """What the rates in one row of the page have in common."""

    card: str
    pci_id: str | None
    name: str
    variant: str
    unit: str
    is_copy: bool
    leeway: int


class Figure(NamedTuple):
    """What a rate is held against besides its peers, and the percentages under it that count."""

    name: str
    warn: float | None
    fail: float | None


class Standing(NamedTuple):
    """One GPU in all its runs of one stage."""

    kind: Kind
    gpu: int
    rate: float  # the lowest mean
    entry: int  # of that, in HostSpeeds
    figure: Figure | None
    share_of_figure: float | None
    utilisation_percent: float | None  # in that run


@dataclass(frozen=True)
class HostRates:
    speeds: HostSpeeds
    standings: list[Standing]
    # For each entry of `speeds`:
    standing_of: Sequence[int]  # its place in `standings`, or -1 if it has no rate
    neighbourhood_of: Sequence[int]  # a number that it shares with its peers on this host


def variant(workload: Workload) -> tuple[str, str]:
    """A copy's settings name such things as its NUMA node, which would split its row."""
    if not workload.is_copy:
        return workload.name, workload.settings
    return workload.name, "over NVLink" if workload.over_nvlink else "over PCIe"


def host_rates(record: Record, speeds: HostSpeeds, limits: Limits) -> HostRates:
    means, worsts = speeds.rates
    stages = [stage for gpu in record.gpus for stage in gpu.stages if not stage.skipped]
    gpus = {gpu.identity.index: (gpu, _card(record, gpu)) for gpu in record.gpus}
    by_tolerance_class = limits.by_tolerance_class()
    standings: list[Standing] = []
    standing_of = array("i", [-1]) * len(means)
    shared: dict[Any, Any] = {}  # one copy of each, so that a fleet's digests are small
    for (index, name, which), entries in _runs(speeds).items():
        slowest = min(entries, key=means.__getitem__)
        (gpu, card), work = gpus[index], speeds.workloads[slowest]
        kind = Kind(
            card, gpu.identity.pci_id, name, which, work.unit, work.is_copy, work.tolerance_class
        )
        lowest = means[slowest]
        for entry in entries:
            standing_of[entry] = len(standings)
            if worsts[entry] < lowest:  # never if it is NaN
                lowest = worsts[entry]
        # A link allows the same in every run; a clock does not.
        runs = [stages[slowest]] if kind.is_copy else [stages[entry] for entry in entries]
        figure, share = _figure(gpu, runs, lowest, by_tolerance_class[kind.leeway])
        kind, figure = shared.setdefault(kind, kind), shared.setdefault(figure, figure)
        used = stages[slowest].utilisation_percent
        standings.append(
            Standing(
                kind, index, means[slowest], slowest, figure, share, used.mean if used else None
            )
        )
    return HostRates(speeds, standings, standing_of, _neighbourhoods(record, speeds))


def _runs(speeds: HostSpeeds) -> dict[tuple[int, str, str], list[int]]:
    """The entries that have a rate, by GPU and variant."""
    alike: dict[tuple[int, str, str], list[int]] = defaultdict(list)
    columns = zip(speeds.gpus, speeds.workloads, speeds.rates[0], strict=True)
    for entry, (index, work, mean) in enumerate(columns):
        if not math.isnan(mean):
            alike[index, work.name, work.settings].append(entry)
    runs: dict[tuple[int, str, str], list[int]] = defaultdict(list)
    for (index, _, _), entries in alike.items():
        runs[(index, *variant(speeds.workloads[entries[0]]))] += entries
    return runs


def _neighbourhoods(record: Record, speeds: HostSpeeds) -> Sequence[int]:
    """Only copies between GPUs are grouped on their host otherwise than in the fleet."""
    numbers = array("I", speeds.places)
    known: dict[Hashable, int] = {}
    entries = (entry for entry, work in enumerate(speeds.workloads) if work.peer is not None)
    for gpu in record.gpus:
        copies = tuple(stage for stage in gpu.stages if stage.workload.peer is not None)
        for stage, _, on_host, _ in grouped_stages(record, replace(gpu, stages=copies)):
            if not stage.skipped:
                numbers[next(entries)] = len(numbers) + known.setdefault(on_host, len(known))
    return numbers


def card_name(model: str, power_limit_w: float | None, simulated: bool) -> str:
    """GPUs that share it are drawn together."""
    limit = f" at {power_limit_w:g} W" if power_limit_w else ""
    return f"{model}{limit}{', simulated' * simulated}"


def _card(record: Record, gpu: GpuRecord) -> str:
    return card_name(gpu.identity.name, gpu.before.power_limit_w, record.simulated)


def _figure(
    gpu: GpuRecord, runs: Sequence[StageResult], lowest: float, limits: Limits
) -> tuple[Figure, float] | tuple[None, None]:
    if expected := expected_figure(gpu, runs[0], limits):
        declared = runs[0].workload.name.lower() in limits.expected_rates
        return _fixed(declared, expected[1], limits.fail_under_known), lowest / expected[1]
    shares = [
        ((run.best_rate or 0) / most.rate, most.of, most.percent)
        for run in runs
        if (most := ceiling(gpu, run, limits))
    ]
    if not shares:
        return None, None
    share, part, percent = min(shares)
    return Figure(f"what {part} allows", 100 - percent, None), share


@functools.lru_cache
def _fixed(declared: bool, rate: float, percent: float) -> Figure:
    return Figure(f"{'declared' if declared else 'known'} figure: {amount(rate)}", None, percent)
