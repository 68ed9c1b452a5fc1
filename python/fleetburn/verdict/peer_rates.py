"""Which rates are each other's peers, and what their median is."""

import functools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from ..record import GpuRecord, Record, StageResult
from .peers import Pool


@dataclass(frozen=True)
class Measured:
    """A stage's mean, or its worst sustained window. Like is compared with like."""

    host: str
    host_group: Hashable
    fleet_group: Hashable
    value: float
    sustained: bool
    is_peer: bool  # work that is wrong or cut short sets no standard for others


def measured_rates(record: Record, gpu: GpuRecord) -> Iterator[tuple[StageResult, list[Measured]]]:
    identity, occurrences = gpu.identity, Counter[Hashable]()
    card = (record.simulated, identity.name, identity.pci_id, gpu.before.power_limit_w)
    server = record.facts and record.facts.server_model
    for stage in gpu.stages:
        workload = stage.workload
        # By occurrence, since hosts with more GPUs have more stages.
        occurrences[workload.name, workload.peer] += 1
        work = (card, workload.name, occurrences[workload.name, workload.peer])
        on_host: Hashable = (work, workload.settings)
        in_fleet = on_host
        if workload.peer is not None:
            # The route is left out: a pair that has lost its NVLink must not become its own kind.
            size = record.facts and record.facts.gpu_count
            in_fleet = (work, server, size, identity.index, workload.peer)
        elif workload.name.startswith("links"):
            link = gpu.under_load or gpu.before  # which `pcie_link` judges
            on_host = (on_host, link.pcie_width, link.pcie_generation)
            in_fleet = (on_host, server)
        sound = stage.finished and not stage.wrong
        rates = [
            Measured(
                record.host, (on_host, worst), (in_fleet, worst), value, worst, sound and value > 0
            )
            for worst, value in ((False, stage.best_rate), (True, stage.worst_sustained_rate))
            if value is not None
        ]
        yield stage, rates


class PeerRates:
    def __init__(self, rates: Sequence[Measured]) -> None:
        fleet: dict[Hashable, list[float]] = defaultdict(list)
        on_host: dict[Hashable, list[float]] = defaultdict(list)
        self._own: dict[Hashable, list[float]] = defaultdict(list)
        for rate in rates:
            if rate.is_peer:
                fleet[rate.fleet_group].append(rate.value)
                on_host[rate.host, rate.host_group].append(rate.value)
                self._own[rate.host, rate.fleet_group].append(rate.value)
        self._fleet = {group: Pool(values) for group, values in fleet.items()}
        self._on_host = {group: Pool(values) for group, values in on_host.items()}
        self._rest_of_fleet = functools.cache(self._median_without_host)

    def medians(self, rate: Measured) -> Iterator[tuple[str, float]]:
        """What it is compared with, in words, and that median."""
        pool = self._on_host.get((rate.host, rate.host_group))
        if pool and (median := pool.median_without([rate.value] * rate.is_peer)):
            yield "the other GPUs of this host", median
        if median := self._rest_of_fleet(rate.host, rate.fleet_group):
            yield "the rest of the fleet", median

    def _median_without_host(self, host: str, group: Hashable) -> float | None:
        """So that a host that is slow throughout cannot vouch for itself."""
        pool = self._fleet.get(group)
        return pool.median_without(self._own[host, group]) if pool else None
