"""Sorts a host's stages into groups whose rates should be equal.

The groups follow from what was run and not from what was measured, so like hosts share one layout.
"""

import functools
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...model.record import Workload
from .local_peers import Ends
from .peer_rates import PcieLink, Work, link_speed


class PeerGroup(NamedTuple):
    """Identifies the rates in a fleet that should be equal."""

    work: Work
    power_limit_w: float | None
    link_speed: float | None  # only for copies to and from the host
    tolerance_class: int
    model: str
    expected: float | None  # what this model is known or declared to do with these settings


class GpuSetup(NamedTuple):
    number: int  # the index that nvidia-smi shows
    model: str
    pci_id: str | None
    power_limit_w: float | None
    link: PcieLink
    # Each stage's workload, whether it was skipped, and `PeerGroup.expected`.
    stages: tuple[tuple[Workload, bool, float | None], ...]


class HostSetup(NamedTuple):
    """Holds everything that a layout depends on."""

    simulated: bool
    server: str | None
    gpu_count: int | None
    gpus: tuple[GpuSetup, ...]


@dataclass(frozen=True, eq=False)
class Layout:
    """The first five lists are columns, with an entry for each stage that each GPU ran."""

    gpus: list[int] = field(default_factory=list)
    workloads: list[Workload] = field(default_factory=list)
    ends: list[Ends] = field(default_factory=list)
    places: list[int] = field(default_factory=list)  # the index in `groups`
    # A number that is the same for an entry and its peers on this host.
    places_on_host: list[int] = field(default_factory=list)
    groups: list[PeerGroup] = field(default_factory=list)
    examples: list[Workload] = field(default_factory=list)  # one for each of `groups`

    def group_of(self, entry: int) -> PeerGroup:
        return self.groups[self.places[entry]]

    def largest_group(self) -> int:
        return max(Counter(self.places).values(), default=0)


@functools.lru_cache(maxsize=16)
def layout_of(host: HostSetup) -> Layout:
    layout = Layout()
    places: dict[PeerGroup, int] = {}
    places_on_host: dict[Hashable, int] = {}
    for gpu in host.gpus:
        for workload, ends, on_host, group in _grouped_stages(host, gpu):
            layout.gpus.append(gpu.number)
            layout.workloads.append(workload)
            layout.ends.append(ends)
            layout.places.append(places.setdefault(group, len(places)))
            layout.places_on_host.append(places_on_host.setdefault(on_host, len(places_on_host)))
            if len(places) > len(layout.groups):
                layout.groups.append(group)
                layout.examples.append(workload)
    return layout


def _grouped_stages(
    host: HostSetup, gpu: GpuSetup
) -> Iterator[tuple[Workload, Ends, Hashable, PeerGroup]]:
    """Yield each stage that ran, its GPUs, and the keys of its peers in the host and in the fleet.

    A `Work` leaves out the power limit and the PCIe link, which `PeerGroup` keeps beside it.
    A power limit does not slow a copy, so the host's key for one leaves it out too.
    """
    index, limit_w, server = gpu.number, gpu.power_limit_w, host.server
    card = host.simulated, gpu.model, gpu.pci_id
    # Copies have equal rates only over equal PCIe links. A degraded link has its own finding.
    slots = {each.number: (each.model, each.link) for each in host.gpus}
    models = tuple(each.model for each in host.gpus)
    occurrences: dict[Hashable, int] = {}
    for workload, skipped, expected in gpu.stages:
        name, peer, link = workload.name, workload.peer, None
        # Stages are matched by name and repeat, not by position: hosts with more GPUs have more.
        occurrences[name, peer] = occurrence = occurrences.get((name, peer), 0) + 1
        if skipped:
            continue
        ends = (index,) if peer is None else (index, peer)
        alike = card, name, occurrence, workload.settings
        on_host: Hashable
        work: Work
        if workload.is_host_wide:  # the host's other GPUs have the same rate, and are no peers
            on_host, work = (alike, index), (alike, server, models)
        elif not workload.is_copy:
            on_host, work = (alike, limit_w), alike
        elif peer is None:
            on_host, work, link = (alike, slots[index]), (alike, server), link_speed(gpu.link)
        else:
            route = None if workload.over_nvlink else (slots[index], slots.get(peer))
            # The fleet's key omits the route, or a pair that lost its NVLink would have no peer.
            work = card, name, occurrence, server, host.gpu_count, index, peer
            on_host = alike, route
        group = PeerGroup(work, limit_w, link, workload.tolerance_class, gpu.model, expected)
        yield workload, ends, on_host, group
