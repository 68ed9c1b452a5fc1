"""Which rates are each other's peers, and what their median is."""

import functools
import statistics
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from ..record import GpuRecord, Record, StageResult, Workload
from .peers import Pool

_LARGE_FLEET = 64  # GPUs, whose median is far steadier than one host's
_LUCKY_LEAD = 1.04


@dataclass(frozen=True)
class Measured:
    """A stage's mean, or its worst sustained window. Like is compared with like."""

    host: str
    ends: tuple[int, ...]  # the GPU, and the one that it copied to
    host_group: Hashable
    fleet_group: Hashable
    value: float
    sustained: bool
    is_peer: bool  # work that is wrong, shared or cut short sets no standard for others


def measured_rates(record: Record, gpu: GpuRecord) -> Iterator[tuple[StageResult, list[Measured]]]:
    occurrences = Counter[Hashable]()
    for stage in gpu.stages:
        workload = stage.workload
        # By occurrence, since hosts with more GPUs have more stages.
        occurrences[workload.name, workload.peer] += 1
        on_host, in_fleet = _groups(
            record, gpu, workload, occurrences[workload.name, workload.peer]
        )
        ends = tuple(end for end in (gpu.identity.index, workload.peer) if end is not None)
        sound = stage.finished and not stage.wrong and not gpu.visits
        yield (
            stage,
            [
                Measured(
                    record.host,
                    ends,
                    (on_host, worst),
                    (in_fleet, worst),
                    value,
                    worst,
                    sound and value > 0,
                )
                for worst, value in ((False, stage.best_rate), (True, stage.worst_sustained_rate))
                if value is not None
            ],
        )


def _groups(
    record: Record, gpu: GpuRecord, workload: Workload, occurrence: int
) -> tuple[Hashable, Hashable]:
    """What its peers have in common with it: on its host, and across the fleet."""
    identity, facts = gpu.identity, record.facts
    card = (record.simulated, identity.name, identity.pci_id, gpu.before.power_limit_w)
    work, server = (card, workload.name, occurrence), facts and facts.server_model
    if not workload.is_copy:
        return (work, workload.settings), (work, workload.settings)
    if workload.peer is None:
        alike = (work, workload.settings, _slot(gpu))
        return alike, (alike, server)
    far = [other for other in record.gpus if other.identity.index == workload.peer]
    slots = None if workload.over_nvlink else tuple(map(_slot, (gpu, *far)))
    # Across the fleet the route is left out, or a pair that lost its NVLink would have no peer.
    pair = (work, server, facts and facts.gpu_count, identity.index, workload.peer)
    return (work, workload.settings, slots), pair


def _slot(gpu: GpuRecord) -> Hashable:
    """`pcie_link` judges the differences between these."""
    link = gpu.under_load or gpu.before
    return gpu.identity.name, link.pcie_width, link.pcie_generation


class PeerRates:
    def __init__(self, rates: Sequence[Measured]) -> None:
        fleet: dict[Hashable, list[float]] = defaultdict(list)
        self._on_host: dict[Hashable, list[Measured]] = defaultdict(list)
        self._own: dict[Hashable, list[float]] = defaultdict(list)
        for rate in rates:
            if rate.is_peer:
                fleet[rate.fleet_group].append(rate.value)
                self._on_host[rate.host, rate.host_group].append(rate)
                self._own[rate.host, rate.fleet_group].append(rate.value)
        self._fleet = {group: Pool(values) for group, values in fleet.items()}
        self._rest_of_host = functools.lru_cache(4096)(self._median_without_gpu)
        self._rest_of_fleet = functools.lru_cache(4096)(self._median_without_host)

    def medians(self, rate: Measured) -> Iterator[tuple[str, float]]:
        """What it is compared with, in words, and that median."""
        # Either end of a copy may be the bad one, and its other copies must not vouch for it.
        local = max(self._rest_of_host(rate.host, rate.host_group, end) for end in rate.ends)
        fleet = self._rest_of_fleet(rate.host, rate.fleet_group)
        if local and not (fleet and self._is_luck(local / fleet, rate)):
            yield "the other GPUs of this host", local
        if fleet:
            yield "the rest of the fleet", fleet

    def _is_luck(self, lead: float, rate: Measured) -> bool:
        """Among a thousand hosts, some have seven GPUs that are all a little fast."""
        return 1 < lead < _LUCKY_LEAD and len(self._fleet[rate.fleet_group]) >= _LARGE_FLEET

    def _median_without_gpu(self, host: str, group: Hashable, gpu: int) -> float:
        others = [rate.value for rate in self._on_host[host, group] if gpu not in rate.ends]
        return statistics.median(others or [0.0])

    def _median_without_host(self, host: str, group: Hashable) -> float | None:
        """So that a host that is slow throughout cannot vouch for itself."""
        pool = self._fleet.get(group)
        return pool.median_without(self._own[host, group]) if pool else None
