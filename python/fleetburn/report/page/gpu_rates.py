"""Reduces one record's rates to a single value for each GPU in each row of the page's table."""

import math
from array import array
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...model.limits import Limits
from ...model.record import GpuRecord, Record, StageResult, Workload
from ...model.stage import Ceiling
from ...verdict.baseline.phrases import amount
from ...verdict.rates.host_rates import HostSpeeds
from ...verdict.rates.standards import GpuStandards, Standards

_OfWorkloads = dict[tuple[Workload, bool], Standards]  # also by whether power may have limited it


class RowKey(NamedTuple):
    """Identifies a row of the page's table of rates."""

    card: str
    pci_id: str | None
    name: str
    variant: str
    unit: str
    is_copy: bool
    between_gpus: bool
    tolerance_class: int


class ReferenceRate(NamedTuple):
    """Names a known, declared or theoretical rate, and how many percent under it warn and fail."""

    name: str
    warn: float | None
    fail: float | None


class GpuRate(NamedTuple):
    """Summarises all runs of one stage on one GPU."""

    key: RowKey
    gpu: int
    rate: float  # the lowest mean
    entry: int  # the index of that run in HostSpeeds
    reference: ReferenceRate | None
    share_of_reference: float | None
    utilisation_percent: float | None  # in that run


@dataclass(frozen=True)
class ChartedRates:
    speeds: HostSpeeds
    gpu_rates: list[GpuRate]
    gpu_rate_of: Sequence[int]  # each entry's index in `gpu_rates`, or -1 if it has no rate


def variant(workload: Workload) -> tuple[str, str]:
    """Return a row's name and variant. A copy's NUMA node and other settings are left out."""
    if not workload.is_copy:
        return workload.name, workload.settings
    return workload.name, "over NVLink" if workload.over_nvlink else "over PCIe"


def charted_rates(record: Record, speeds: HostSpeeds, limits: Limits) -> ChartedRates:
    means, worsts = speeds.rates
    stages = [stage for gpu in record.gpus for stage in gpu.stages if not stage.skipped]
    gpus = {gpu.identity.index: gpu for gpu in record.gpus}
    like_gpus: dict[Hashable, _OfWorkloads] = {}
    references = {index: _References(gpu, limits, like_gpus) for index, gpu in gpus.items()}
    models = {gpu.identity.name for gpu in record.gpus}
    by_tolerance_class = {model: limits.for_model(model).by_tolerance_class() for model in models}
    cards = {
        index: card_name(gpu.identity.name, gpu.before.power_limit_w, record.simulated)
        for index, gpu in gpus.items()
    }
    gpu_rates: list[GpuRate] = []
    gpu_rate_of = array("i", [-1]) * len(means)
    shared: dict[Any, Any] = {}  # equal keys and references share one object, to save memory
    for (index, name, which), entries in _runs(speeds).items():
        slowest = min(entries, key=means.__getitem__)
        gpu, work = gpus[index], speeds.layout.workloads[slowest]
        kind = work.unit, work.is_copy, work.peer is not None, work.tolerance_class
        key = RowKey(cards[index], gpu.identity.pci_id, name, which, *kind)
        lowest = means[slowest]
        for entry in entries:
            gpu_rate_of[entry] = len(gpu_rates)
            if worsts[entry] < lowest:  # false if the worst rate is NaN
                lowest = worsts[entry]
        # A link's ceiling is the same in every run, but a clock's is not.
        runs = [stages[slowest]] if key.is_copy else [stages[entry] for entry in entries]
        own_limits = by_tolerance_class[gpu.identity.name][key.tolerance_class]
        reference, share = references[index].choose(runs, lowest, own_limits)
        key, reference = shared.setdefault(key, key), shared.setdefault(reference, reference)
        used = stats.mean if (stats := stages[slowest].utilisation_percent) else None
        gpu_rates.append(GpuRate(key, index, means[slowest], slowest, reference, share, used))
    return ChartedRates(speeds, gpu_rates, gpu_rate_of)


def _runs(speeds: HostSpeeds) -> dict[tuple[int, str, str], list[int]]:
    """Group the entries that have a rate by GPU, name and variant."""
    alike: dict[tuple[int, str, str], list[int]] = defaultdict(list)
    columns = zip(speeds.layout.gpus, speeds.layout.workloads, speeds.rates[0], strict=True)
    for entry, (index, work, mean) in enumerate(columns):
        if not math.isnan(mean):
            alike[index, work.name, work.settings].append(entry)
    runs: dict[tuple[int, str, str], list[int]] = defaultdict(list)
    for (index, _, _), entries in alike.items():
        runs[(index, *variant(speeds.layout.workloads[entries[0]]))] += entries
    return runs


def card_name(model: str, power_limit_w: float | None, simulated: bool) -> str:
    """Return the heading under which the page shows such GPUs together."""
    limit = f" at {power_limit_w:g} W" if power_limit_w else ""
    return f"{model}{limit}{', simulated' if simulated else ''}"


class _References:
    def __init__(
        self, gpu: GpuRecord, limits: Limits, shared: dict[Hashable, _OfWorkloads]
    ) -> None:
        self._standards = GpuStandards(gpu, limits)
        self._of_workloads = shared.setdefault(self._standards.likeness, {})

    def choose(
        self, runs: Sequence[StageResult], lowest: float, limits: Limits
    ) -> tuple[ReferenceRate, float] | tuple[None, None]:
        """Choose what to draw: the highest expected rate that can fail, or else a ceiling."""
        expected = [each for each in self._at_any_clock(runs[0]).expected if not each.only_warns]
        if highest := max(expected, key=lambda each: each.rate, default=None):
            name = f"{highest.kind} rate: {amount(highest.rate)}"
            return ReferenceRate(name, None, limits.fail_under_known), lowest / highest.rate
        follows_link = runs[0].workload.is_copy or runs[0].workload.is_host_wide
        of = self._at_any_clock if follows_link else self._standards.of
        drawn = [_share_of_ceiling(run, own) for run in runs if (own := of(run).ceilings)]
        return min(drawn, key=lambda pair: pair[1]) if drawn else (None, None)

    def _at_any_clock(self, run: StageResult) -> Standards:
        """Reuse a like run's standards: expected rates and a link's ceiling ignore the clock."""
        key = run.workload, self._standards.power.may_have_limited(run)
        if not (standards := self._of_workloads.get(key)):
            standards = self._of_workloads[key] = self._standards.of(run)
        return standards


def _share_of_ceiling(run: StageResult, ceilings: Sequence[Ceiling]) -> tuple[ReferenceRate, float]:
    """The first ceiling has the floor. The last has the warning, and is drawn above that floor."""
    floor, most, mean = ceilings[0], ceilings[-1], run.best_rate or 0
    share = min(mean, run.worst_sustained_rate or mean) / floor.rate
    warn, fail = (100 - each if each else None for each in (most.warn_percent, floor.fail_percent))
    reference = ReferenceRate(f"what {most.of} allows", warn, fail)
    return reference, share if 100 * share < floor.fail_percent else mean / most.rate
