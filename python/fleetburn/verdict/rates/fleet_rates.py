"""Pools the fleet's rates by peer group, to compare each host with all the others."""

import itertools
import math
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, MutableSequence, Sequence

from ...model.limits import Limits
from .host_rates import HostSpeeds, PeerGroup, safe_fractions

_LARGE_FLEET = 64  # GPUs; the median of so many is far steadier than one host's
_CHANCE_LEAD = 1.04  # a host's median may exceed the fleet's by this factor by chance


class Pool:
    """Gives the median of the other hosts, at a cost that does not grow with the fleet."""

    def __init__(self, values: Iterable[float]) -> None:
        self._sorted = array("d", sorted(values))

    def __len__(self) -> int:
        return len(self._sorted)

    def median_without(self, own: Sequence[float]) -> float | None:
        """Return the median of the pool without `own`, whose values must all be in the pool."""
        left = len(self._sorted) - len(own)
        if left <= 0:
            return None
        return (self._nth((left - 1) // 2, own) + self._nth(left // 2, own)) / 2

    def highest_median(self, most_removed: int) -> float:
        """Return an upper bound on the median after removing up to `most_removed` values."""
        size = len(self._sorted)
        return self._sorted[min((size + most_removed) // 2, size - 1)] if size else -math.inf

    def _nth(self, position: int, own: Sequence[float]) -> float:
        for value in sorted(own):
            position += value <= self._sorted[position]
        return self._sorted[position]


class FleetRates:
    """Holds one measure of the fleet's rates: 0 is the mean, and 1 the worst sustained rate."""

    def __init__(self, hosts: Sequence[HostSpeeds], measure: int, limits: Limits) -> None:
        self._measure = measure
        pooled: dict[PeerGroup, MutableSequence[float]] = defaultdict(lambda: array("d"))
        for host in hosts:
            pools = [pooled[group] for group in host.groups]
            for group_id, rate in _valid_rates(host, measure):
                if rate > 0:
                    pools[group_id].append(rate)
        self._pools = {group: Pool(rates) for group, rates in pooled.items()}
        most_own = max((host.largest_group() for host in hosts), default=0)
        fractions = safe_fractions(limits)
        self._safe = {
            group: pool.highest_median(most_own) * fractions[group[1]]
            for group, pool in self._pools.items()
        }

    def suspects(self, host: HostSpeeds) -> list[int]:
        """Return the host's entries that may be too slow. All others are certainly fast enough."""
        safe = [self._safe[group] for group in host.groups]
        entries = enumerate(zip(host.places, host.rates[self._measure], strict=True))
        return [entry for entry, (group_id, rate) in entries if rate < safe[group_id]]

    def seen_from(self, host: HostSpeeds) -> "RestOfFleet":
        return RestOfFleet(host, self._measure, self._pools)


class RestOfFleet:
    """Leaves one host out of the medians, so that its slow GPUs cannot lower their own bar."""

    def __init__(self, host: HostSpeeds, measure: int, pools: Mapping[PeerGroup, Pool]) -> None:
        self._host, self._pools = host, pools
        self._own: dict[int, list[float]] = defaultdict(list)
        self._medians: dict[int, float | None] = {}
        for group_id, rate in _valid_rates(host, measure):
            if rate > 0:
                self._own[group_id].append(rate)

    def medians(self, entry: int, local: float) -> Iterator[tuple[str, float]]:
        """Yield the name and median of each set of peers. `local` is the median within the host."""
        group_id = self._host.places[entry]
        pool = self._pools[self._host.groups[group_id]]
        if group_id not in self._medians:
            self._medians[group_id] = pool.median_without(self._own[group_id])
        fleet = self._medians[group_id]
        # In a thousand hosts, some have seven GPUs that all happen to be a little fast.
        by_chance = fleet and 1 < local / fleet < _CHANCE_LEAD and len(pool) >= _LARGE_FLEET
        if local and not by_chance:
            yield "the median of this host's other GPUs", local
        if fleet:
            yield "the median of the other hosts", fleet


def _valid_rates(host: HostSpeeds, measure: int) -> Iterator[tuple[int, float]]:
    return itertools.compress(zip(host.places, host.rates[measure], strict=True), host.sound)
