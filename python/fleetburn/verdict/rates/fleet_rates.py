"""Pools the fleet's rates by peer group, to compare each host with all the others."""

import functools
import itertools
import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, MutableSequence, Sequence
from typing import NamedTuple

from ...model.limits import Limits
from .best_peer import NONE, Best, best_of_sick_group
from .host_rates import HostSpeeds
from .layout import Layout, PeerGroup
from .local_check import safe_fraction
from .other_settings import references_by_work
from .peer_rates import Work
from .power import share_at

_LARGE_FLEET = 64  # GPUs; the median of so many is far steadier than one host's
_CHANCE_LEAD = 1.04  # a host's median may exceed the fleet's by this factor by chance
_ANY_LIMIT = "the median of identical GPUs, allowing for its power limit and link"
_ANY_SIZE = "the median of identical GPUs, allowing for the stage's settings"


class Pool:
    """Gives the median of the other hosts, at a cost that does not grow with the fleet."""

    def __init__(self, values: Iterable[float]) -> None:
        self.ascending = array("d", sorted(values))

    def __len__(self) -> int:
        return len(self.ascending)

    def median_without(self, own: Sequence[float]) -> float | None:
        """Return the median of the pool without `own`, whose values must all be in the pool."""
        left = len(self.ascending) - len(own)
        if left <= 0:
            return None
        return (self._nth((left - 1) // 2, own) + self._nth(left // 2, own)) / 2

    def highest_median(self, most_removed: int) -> float:
        """Return an upper bound on the median after removing up to `most_removed` values."""
        size = len(self.ascending)
        return self.ascending[min((size + most_removed) // 2, size - 1)] if size else -math.inf

    def _nth(self, position: int, own: Sequence[float]) -> float:
        for value in sorted(own):
            position += value <= self.ascending[position]
        return self.ascending[position]


class WiderPeers(NamedTuple):
    """Holds the rates of GPUs with other settings, less what a group's own settings explain."""

    name: str
    median: float
    best: Best
    power_share: float  # what is left of both, in a stage that the group's power limit held down


class _Merged(NamedTuple):
    """Sums up the groups that did the same work, with any power limit and link."""

    median: float
    best: Best
    full_w: float

    def lowered(self, name: str, group: PeerGroup, share: float) -> WiderPeers:
        power_share = share_at(group.power_limit_w, self.full_w)
        return WiderPeers(name, share * self.median, self.best.times(share), power_share)


class GroupStandards(NamedTuple):
    """Holds what the fleet's rates hold a peer group to."""

    pool: Pool
    own_best: Best
    wider: list[WiderPeers]
    safe_rate: float  # a rate above this meets all of them


class GroupLimits:
    """Finds the limits for a peer group's model and tolerance class."""

    def __init__(self, limits: Limits) -> None:
        self._by_model = functools.cache(lambda name: limits.for_model(name).by_tolerance_class())

    def of(self, group: PeerGroup) -> Limits:
        return self._by_model(group.model)[group.tolerance_class]


class FleetRates:
    """Holds one measure of the fleet's rates: 0 is the mean, and 1 the worst sustained rate."""

    def __init__(self, hosts: Sequence[HostSpeeds], measure: int, limits: Limits) -> None:
        self._measure = measure
        pooled: dict[PeerGroup, MutableSequence[float]] = defaultdict(lambda: array("d"))
        layouts = dict.fromkeys(host.layout for host in hosts)
        pools_of = {each: [pooled[group] for group in each.groups] for each in layouts}
        for host in hosts:
            pools = pools_of[host.layout]
            for place, rate in _valid_rates(host, measure):
                if rate > 0:
                    pools[place].append(rate)
        self._pools = {group: Pool(rates) for group, rates in pooled.items()}
        self.limits = GroupLimits(limits)
        standards = self._group_standards(list(layouts))
        self._standards = {each: [standards[group] for group in each.groups] for each in layouts}

    def _group_standards(self, layouts: Sequence[Layout]) -> dict[PeerGroup, GroupStandards]:
        most_own = max((each.largest_group() for each in layouts), default=0)
        by_work: dict[tuple[Work, int], list[PeerGroup]] = defaultdict(list)
        for group in self._pools:
            by_work[group.work, group.tolerance_class].append(group)
        merged = functools.cache(lambda key: self._merged(by_work.get(key, ())))
        other_settings, standards = references_by_work(layouts), {}
        for (work, tolerance_class), groups in by_work.items():
            for group in groups:
                wider = []
                if len(groups) > 1:
                    # A card with more power, or a faster link, should reach any of these rates.
                    full_link = max(each.link_speed or 0 for each in groups)
                    link = group.link_speed / full_link if group.link_speed else 1
                    wider.append(merged((work, tolerance_class)).lowered(_ANY_LIMIT, group, link))
                for other, share in other_settings.get(work, ()):
                    wider.append(merged((other, tolerance_class)).lowered(_ANY_SIZE, group, share))
                pool = self._pools[group]
                own_best = self._best(pool.ascending, group.expected, group)
                others = (max(each.median, each.best.rate) for each in wider)
                highest = max(pool.highest_median(most_own), own_best.rate, *others)
                safe_rate = highest * safe_fraction(self.limits.of(group))
                standards[group] = GroupStandards(pool, own_best, wider, safe_rate)
        return standards

    def _merged(self, groups: Sequence[PeerGroup]) -> _Merged:
        everyone = sorted(itertools.chain(*(self._pools[group].ascending for group in groups)))
        if not everyone:
            return _Merged(0, NONE, 0)
        expected = next((group.expected for group in groups if group.expected), None)
        full_w = max(group.power_limit_w or 0 for group in groups)
        # The upper median is that of a slow GPU's peers, without the GPU itself.
        median = everyone[len(everyone) // 2]
        return _Merged(median, self._best(everyone, expected, groups[0]), full_w)

    def _best(self, ascending: Sequence[float], expected: float | None, group: PeerGroup) -> Best:
        limits = self.limits.of(group)
        best = best_of_sick_group(ascending, expected, limits)
        return best.for_dips(limits) if self._measure else best

    def suspects(self, host: HostSpeeds) -> list[int]:
        """Return the host's entries that may be too slow. All others are certainly fast enough."""
        safe = [each.safe_rate for each in self._standards[host.layout]]
        entries = enumerate(zip(host.layout.places, host.rates[self._measure], strict=True))
        return [entry for entry, (place, rate) in entries if rate < safe[place]]

    def best_peer(self, host: HostSpeeds, entry: int) -> float:
        """Return the best peer's rate if most of this entry's peers are far below it, or else 0."""
        return self.named_best_peer(host, entry).rate

    def named_best_peer(self, host: HostSpeeds, entry: int) -> Best:
        doubt = host.doubts.get(entry)
        standards = self._standards[host.layout][host.layout.places[entry]]
        wider = (each.best.times(_power_share(host, entry, each)) for each in standards.wider)
        on_host = doubt.best if doubt and not self._measure else NONE
        return max(standards.own_best, on_host, *wider)

    def seen_from(self, host: HostSpeeds) -> "RestOfFleet":
        return RestOfFleet(host, self._measure, self._standards[host.layout])


class RestOfFleet:
    """Leaves one host out of the medians, so that its slow GPUs cannot lower their own bar."""

    def __init__(self, host: HostSpeeds, measure: int, standards: Sequence[GroupStandards]) -> None:
        self._host, self._standards = host, standards
        self._own: dict[int, list[float]] = defaultdict(list)
        self._medians: dict[int, float | None] = {}
        for place, rate in _valid_rates(host, measure):
            if rate > 0:
                self._own[place].append(rate)

    def medians(self, entry: int, local: float) -> Iterator[tuple[str, float]]:
        """Yield the name and median of each set of peers. `local` is the median within the host."""
        place = self._host.layout.places[entry]
        pool, _, wider, _ = self._standards[place]
        if place not in self._medians:
            self._medians[place] = pool.median_without(self._own[place])
        fleet = self._medians[place]
        # In a thousand hosts, some have seven GPUs that all happen to be a little fast.
        by_chance = fleet and 1 < local / fleet < _CHANCE_LEAD and len(pool) >= _LARGE_FLEET
        if local and not by_chance:
            yield "the median of this host's other GPUs", local
        if fleet:
            yield "the median of the other hosts", fleet
        for each in wider:
            if median := each.median * _power_share(self._host, entry, each):
                yield each.name, median


def _power_share(host: HostSpeeds, entry: int, peers: WiderPeers) -> float:
    return peers.power_share if host.power_limited[entry] else 1


def _valid_rates(host: HostSpeeds, measure: int) -> Iterator[tuple[int, float]]:
    return itertools.compress(zip(host.layout.places, host.rates[measure], strict=True), host.sound)
