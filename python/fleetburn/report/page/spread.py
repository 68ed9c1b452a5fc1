"""Computes how each rate is spread over the fleet, with the comparisons of the rule `slow`."""

import math
import statistics
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...model.limits import Limits
from ...verdict.rates import best_peer
from ...verdict.rates.fleet_rates import FleetRates
from .gpu_rates import ChartedRates, ReferenceRate, RowKey


@dataclass
class RateSpread:
    """Holds one row of the page's table of rates. The lists have an entry for each GPU."""

    key: RowKey
    warn: float  # `warn` and `fail` are percentages under the peers' median
    fail: float
    best: ReferenceRate  # the limits under the best peer
    reference: ReferenceRate | None = None
    median: float = 0  # over `rates` and the saved peers' rates
    has_peers: bool = False  # whether those are the rates of more than one GPU
    hosts: list[int] = field(default_factory=list)
    gpus: list[int] = field(default_factory=list)
    rates: list[float] = field(default_factory=list)
    from_peers: list[int | None] = field(default_factory=list)  # in hundredths of a percent
    from_reference: list[int | None] = field(default_factory=list)  # likewise
    from_best: list[int | None] = field(default_factory=list)  # only where most peers are slow
    utilisations: list[int] = field(default_factory=list)  # in percent; only those that were read


def spreads(
    hosts: Sequence[ChartedRates], saved: Sequence[ChartedRates], limits: Limits
) -> list[RateSpread]:
    """Return a row for each rate. The hosts in `saved` serve as peers, and are not drawn."""
    everyone = [host.speeds for host in (*hosts, *saved)]
    fleets = [FleetRates(everyone, measure, limits) for measure in (0, 1)]
    found: dict[RowKey, RateSpread] = {}
    for number, host in enumerate(hosts):
        shares = _shares_of_peers(host, fleets), _shares_of_best(host, fleets[0])
        for gpu_rate, share, share_of_best in zip(host.gpu_rates, *shares, strict=True):
            key, gpu, rate, entry, reference, share_of_reference, utilisation = gpu_rate
            if not (spread := found.get(key)):
                own = fleets[0].limits.of(host.speeds.layout.group_of(entry))
                of_best = ReferenceRate(best_peer.NAME, *best_peer.percents_under(own))
                spread = RateSpread(key, own.warn_under_peers, own.slow_percent, of_best)
                found[key] = spread
            spread.reference = spread.reference or reference
            spread.hosts.append(number)
            spread.gpus.append(gpu)
            spread.rates.append(rate)
            spread.from_peers.append(_difference(share))
            spread.from_reference.append(_difference(share_of_reference))
            spread.from_best.append(_difference(share_of_best))
            if utilisation is not None:
                spread.utilisations.append(round(utilisation))
    earlier: dict[RowKey, list[float]] = defaultdict(list)
    for gpu_rate in (gpu_rate for host in saved for gpu_rate in host.gpu_rates):
        earlier[gpu_rate.key].append(gpu_rate.rate)
    for key, spread in found.items():
        spread.median = statistics.median(spread.rates + earlier[key])
        spread.has_peers = len(spread.rates) + len(earlier[key]) > 1
    return list(found.values())


def _difference(share: float | None) -> int | None:
    """Return hundredths of a percent, rounded up so that a passing rate is not drawn on a limit."""
    if share is None or not math.isfinite(share * 10_000):
        return None
    return math.ceil((share - 1) * 10_000 - 1e-7)


def _shares_of_peers(host: ChartedRates, fleets: Sequence[FleetRates]) -> list[float]:
    """Return each GpuRate's lowest ratio to a median of its peers, or infinity if it has no peers.

    Comparing every run of a soak would take too long. This compares only each GPU's lowest mean and
    the runs that the rule finds near a limit.
    """
    speeds, shares = host.speeds, [math.inf] * len(host.gpu_rates)
    layout, lowest_means = speeds.layout, [gpu_rate.entry for gpu_rate in host.gpu_rates]
    for measure, (fleet, always) in enumerate(zip(fleets, (lowest_means, ()), strict=True)):
        if not (entries := {*always, *speeds.doubts, *fleet.suspects(speeds)}):
            continue
        rates, rest, peers = speeds.rates[measure], fleet.seen_from(speeds), None
        for entry in entries:
            rate, place = rates[entry], host.gpu_rate_of[entry]
            if place < 0 or math.isnan(rate):
                continue
            doubt = speeds.doubts.get(entry)
            medians = [*rest.medians(entry, doubt.medians[measure] if doubt else 0)]
            if not medians:  # there is no fleet, and the rule did not compute the host's median
                peers = peers or speeds.local_peers()
                local = peers[layout.places_on_host[entry]].medians(layout.ends[entry])
                medians = [*rest.medians(entry, local[measure])]
            for _, median in medians:
                shares[place] = min(shares[place], rate / median)
    return shares


def _shares_of_best(host: ChartedRates, fleet: FleetRates) -> list[float]:
    """Return each GpuRate's lowest ratio to the best peer, or infinity if the median is sound."""
    speeds, shares = host.speeds, [math.inf] * len(host.gpu_rates)
    for entry in {*speeds.doubts, *fleet.suspects(speeds), *(r.entry for r in host.gpu_rates)}:
        if (place := host.gpu_rate_of[entry]) >= 0 and (best := fleet.best_peer(speeds, entry)):
            shares[place] = min(shares[place], speeds.rates[0][entry] / best)
    return shares
