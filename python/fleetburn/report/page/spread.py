"""The spread of each rate over the fleet, by the comparisons that the rule `slow` makes."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...model.limits import Limits
from ...verdict.rates.fleet_rates import FleetRates
from .standings import Figure, HostRates, Kind


@dataclass
class Spread:
    """The lists have an entry for each GPU. Differences are in hundredths of a percent."""

    kind: Kind
    warn: float  # percent under its peers
    fail: float
    figure: Figure | None = None
    usual: float = 0  # the median of `rates` and of the saved hosts' own
    hosts: list[int] = field(default_factory=list)
    gpus: list[int] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)
    from_peers: list[int | None] = field(default_factory=list)
    from_figure: list[int | None] = field(default_factory=list)
    utilisations: list[int] = field(default_factory=list)  # in percent; only those that were read


def spreads(hosts: Sequence[HostRates], saved: Sequence[HostRates], limits: Limits) -> list[Spread]:
    """Those in `saved` are only peers."""
    everyone = [host.speeds for host in (*hosts, *saved)]
    fleets = [FleetRates(everyone, measure, limits) for measure in (0, 1)]
    found: dict[Kind, Spread] = {}
    for number, host in enumerate(hosts):
        for standing, share in zip(host.standings, _shares_of_peers(host, fleets), strict=True):
            kind, gpu, rate, _, figure, share_of_figure, utilisation = standing
            if not (spread := found.get(kind)):
                own = limits.by_tolerance_class()[kind.leeway]
                spread = found[kind] = Spread(kind, own.warn_under_peers, own.slow_percent)
            spread.figure = spread.figure or figure
            spread.hosts.append(number)
            spread.gpus.append(gpu)
            spread.rates.append(rate)
            spread.from_peers.append(_difference(share))
            spread.from_figure.append(_difference(share_of_figure))
            if utilisation is not None:
                spread.utilisations.append(round(utilisation))
    earlier: dict[Kind, list[float]] = defaultdict(list)
    for standing in (standing for host in saved for standing in host.standings):
        earlier[standing.kind].append(standing.rate)
    for kind, spread in found.items():
        spread.usual = statistics.median(spread.rates + earlier[kind])
    return list(found.values())


def _difference(share: float | None) -> int | None:
    """Rounded up, so that only a rate that has reached a limit is drawn on it."""
    if share is None or not math.isfinite(share * 10_000):
        return None
    return math.ceil((share - 1) * 10_000 - 1e-7)


def _shares_of_peers(host: HostRates, fleets: Sequence[FleetRates]) -> list[float]:
    """For each standing, the lowest share that it has of a median; infinite without a peer.

    To compare every run of a soak would take too long. This takes each GPU's lowest mean, and
    whatever else the rule finds near a limit.
    """
    speeds, shares = host.speeds, [math.inf] * len(host.standings)
    lowest_means = [standing.entry for standing in host.standings]
    for measure, (fleet, always) in enumerate(zip(fleets, (lowest_means, ()), strict=True)):
        if not (entries := {*always, *speeds.doubts, *fleet.suspects(speeds)}):
            continue
        rates, rest, neighbours = speeds.rates[measure], fleet.seen_from(speeds), None
        for entry in entries:
            rate, place = rates[entry], host.standing_of[entry]
            if place < 0 or math.isnan(rate):
                continue
            doubt = speeds.doubts.get(entry)
            medians = [*rest.medians(entry, doubt.medians[measure] if doubt else 0)]
            if not medians:  # no fleet, and the rule had no need of its host's median
                neighbours = neighbours or _Neighbours(host, rates)
                medians = [*rest.medians(entry, neighbours.median(entry))]
            for _, median in medians:
                shares[place] = min(shares[place], rate / median)
    return shares


class _Neighbours:
    def __init__(self, host: HostRates, rates: Sequence[float]) -> None:
        self._host, self._rates = host, rates
        self._entries: dict[int, list[int]] = defaultdict(list)
        for entry, neighbourhood in enumerate(host.neighbourhood_of):
            if host.speeds.sound[entry] and rates[entry] > 0:
                self._entries[neighbourhood].append(entry)

    def median(self, entry: int) -> float:
        """Of the host's other GPUs, or 0. For a copy, the higher of the two without either end."""
        peers = self._entries[self._host.neighbourhood_of[entry]]
        return max(
            statistics.median([self._rates[p] for p in peers if end not in self._ends(p)] or [0])
            for end in self._ends(entry)
            if end is not None
        )

    def _ends(self, entry: int) -> tuple[int, int | None]:
        return self._host.speeds.gpus[entry], self._host.speeds.workloads[entry].peer
