"""The fleet's rates, pooled by what they have in common."""

from array import array
from collections import defaultdict
from collections.abc import Hashable, Iterator, MutableSequence, Sequence

from ...model.limits import Limits
from ..peers import Pool
from .host_rates import HostSpeeds, safe_shares

_LARGE_FLEET = 64  # GPUs, whose median is far steadier than one host's
_LUCKY_LEAD = 1.04


class FleetRates:
    """Of one measure: the mean, or the worst sustained rate."""

    def __init__(self, hosts: Sequence[HostSpeeds], measure: int, limits: Limits) -> None:
        self._measure = measure
        pooled: dict[tuple[Hashable, int], MutableSequence[float]]
        pooled = defaultdict(lambda: array("d"))
        for host in hosts:
            pools = [pooled[group] for group in host.groups]
            for place, sound, rate in zip(
                host.places, host.sound, host.rates[measure], strict=True
            ):
                if sound and rate > 0:
                    pools[place].append(rate)
        self._pools = {group: Pool(rates) for group, rates in pooled.items()}
        most_own = max((host.largest_group() for host in hosts), default=0)
        shares = safe_shares(limits)
        self._safe = {
            group: pool.highest_median(most_own) * shares[group[1]]
            for group, pool in self._pools.items()
        }

    def suspects(self, host: HostSpeeds) -> list[int]:
        """The host's entries that may be short of the fleet. The others are not."""
        safe = [self._safe[group] for group in host.groups]
        entries = enumerate(zip(host.places, host.rates[self._measure], strict=True))
        return [entry for entry, (place, rate) in entries if rate < safe[place]]

    def seen_from(self, host: HostSpeeds) -> "RestOfFleet":
        return RestOfFleet(host, host.rates[self._measure], self._pools)


class RestOfFleet:
    """Without one host, so that a host that is slow throughout cannot vouch for itself."""

    def __init__(
        self, host: HostSpeeds, rates: Sequence[float], pools: dict[tuple[Hashable, int], Pool]
    ) -> None:
        self._host, self._pools = host, pools
        self._own: dict[int, list[float]] = defaultdict(list)
        self._medians: dict[int, float | None] = {}
        for place, sound, rate in zip(host.places, host.sound, rates, strict=True):
            if sound and rate > 0:
                self._own[place].append(rate)

    def medians(self, entry: int, local: float) -> Iterator[tuple[str, float]]:
        """What an entry is compared with, in words, and that median. `local` is its host's."""
        place = self._host.places[entry]
        pool = self._pools[self._host.groups[place]]
        if place not in self._medians:
            self._medians[place] = pool.median_without(self._own[place])
        fleet = self._medians[place]
        # Among a thousand hosts, some have seven GPUs that are all a little fast.
        is_luck = fleet and 1 < local / fleet < _LUCKY_LEAD and len(pool) >= _LARGE_FLEET
        if local and not is_luck:
            yield "the other GPUs of this host", local
        if fleet:
            yield "the rest of the fleet", fleet
