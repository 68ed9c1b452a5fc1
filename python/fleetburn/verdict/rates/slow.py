"""Reports `slow`: holds each rate to every reference that applies to it."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...model.finding import Advice, Finding, HostFinding, Severity, limit_text
from ...model.limits import Limits
from ..by_stage import StageFinding
from ..digits import rate_text, rounded
from . import advice, best_peer, cpu_wait
from .fleet_rates import FleetRates, RestOfFleet
from .host_rates import HostSpeeds
from .local_check import LocalResult, safe_fraction
from .whole_host import merged_for_host, shared_by_all

_NOTHING_FOUND = LocalResult()
_GENERAL_RATE = (
    "; it does not fail only because expected_rates has a lower rate that names no model"
)


@dataclass(frozen=True)
class _Comparison:
    rate: float
    sustained: bool
    against: str
    reference: float
    warn_percent: float
    fail_percent: float
    is_peer: bool = True

    @property
    def percent_under(self) -> float:
        return round(100 * (1 - self.rate / self.reference), 9)

    @property
    def fails(self) -> bool:
        return self.percent_under >= self.fail_percent

    @property
    def warns(self) -> bool:
        return self.percent_under >= self.warn_percent

    @property
    def allowed_percent(self) -> float:
        return self.fail_percent if self.fails else self.warn_percent

    @property
    def limit(self) -> float:
        return rounded(self.reference * (1 - self.allowed_percent / 100))


def slow(hosts: Mapping[str, HostSpeeds], limits: Limits) -> Iterator[HostFinding]:
    fleets = [FleetRates(list(hosts.values()), measure, limits) for measure in (0, 1)]
    for name, host in hosts.items():
        entries = sorted({*host.doubts}.union(*(fleet.suspects(host) for fleet in fleets)))
        entries = [entry for entry in entries if entry not in host.unjudged]
        rest = [fleet.seen_from(host) for fleet in fleets] if entries else []
        found = []
        for entry in entries:
            group = host.layout.group_of(entry)
            own_limits = fleets[0].limits.of(group)
            best = [fleet.named_best_peer(host, entry) for fleet in fleets]
            comparisons = [*_comparisons(host, entry, rest, best, own_limits)]
            if finding := _judge(host, entry, comparisons, own_limits):
                found.append(StageFinding(host.layout.workloads[entry], finding))
        yield from ((name, finding) for finding in merged_for_host(shared_by_all(found, host)))


def _comparisons(
    host: HostSpeeds,
    entry: int,
    rest: Sequence[RestOfFleet],
    best: Sequence[best_peer.Best],
    limits: Limits,
) -> Iterator[_Comparison]:
    local = host.doubts.get(entry, _NOTHING_FOUND)
    under_peers = limits.warn_under_peers, limits.slow_percent
    for measure, fleet in enumerate(rest):
        rate, sustained = host.rates[measure][entry], bool(measure)
        if math.isnan(rate):
            continue
        for median in fleet.medians(entry, local.medians[measure]):
            yield _Comparison(rate, sustained, *median, *under_peers)
        for each in local.expected:
            warn = limits.fail_under_known
            fail = math.inf if each.only_warns else warn
            yield _Comparison(rate, sustained, each.name, each.rate, warn, fail, is_peer=False)
        reference, name = best[measure]
        if reference:
            yield _Comparison(rate, sustained, name, reference, *best_peer.percents_under(limits))


def _judge(
    host: HostSpeeds, entry: int, comparisons: list[_Comparison], limits: Limits
) -> Finding | None:
    """Return a finding for the first reference that fails, or else for the first that warns."""
    local = host.doubts.get(entry, _NOTHING_FOUND)
    if local.no_work:
        return local.no_work
    failed = next((each for each in comparisons if each.fails), None)
    below_floor = local.verdict is not None and local.verdict.severity == "fail"
    exceeded = failed or (None if below_floor else next((c for c in comparisons if c.warns), None))
    if exceeded:
        cause = _slowdown(host, entry, exceeded.rate, exceeded.limit)
        what_to_do = cause or _advice(host, entry, comparisons, limits)
        return _slow_finding(host, entry, exceeded, what_to_do)
    if (floor := local.verdict) and floor.code == "slow":
        cause = _slowdown(host, entry, floor.measured or 0, floor.limit or 0)
        return floor.with_advice(cause or _advice(host, entry, comparisons, limits))
    return local.verdict or local.no_floor or (None if comparisons else local.not_compared)


def _slowdown(host: HostSpeeds, entry: int, rate: float, limit: float) -> Advice | None:
    """Return the advice for a thermal slowdown or power brake that was on for long enough."""
    sustained = rate != host.rates[0][entry]
    events = host.slowed.get(entry, ())
    return next((each.advice for each in events if each.explains(rate, limit, sustained)), None)


def _advice(host: HostSpeeds, entry: int, comparisons: list[_Comparison], limits: Limits) -> Advice:
    """Suspect the card only if no setting explains its rate, and other cards do better."""
    workload, share = host.layout.workloads[entry], safe_fraction(limits)
    if host.layout.gpus[entry] in host.locked_clocks and not workload.is_copy:
        return advice.UNLOCK_CLOCKS
    peers = [each for each in comparisons if each.is_peer]
    all_are_as_slow = peers and all(each.rate >= each.reference * share for each in peers)
    # A dip in the sustained rate is this GPU's own, so only means can show a slow host.
    rates, rate = host.means_by_group[host.layout.places[entry]], host.rates[0][entry]
    misses_by_its_mean = any(each.warns and not each.sustained for each in comparisons)
    host_is_slow = misses_by_its_mean and len(rates) > 1 and rate >= max(rates) * share
    return advice.SHARED_CAUSE if all_are_as_slow or host_is_slow else advice.for_slow(workload)


def _slow_finding(host: HostSpeeds, entry: int, worst: _Comparison, what_to_do: Advice) -> Finding:
    gpu, workload = host.layout.gpus[entry], host.layout.workloads[entry]
    allowed, limit = worst.allowed_percent, worst.limit
    severity: Severity = "fail" if worst.fails else "warn"
    note = " in the better of two measurements" if host.remeasured[entry] else ""
    message = (
        f"{advice.ran_at(gpu, workload, worst.rate, worst.sustained)}{note}, "
        f"{worst.percent_under:.1f}% below {worst.against} ({rate_text(worst.reference)})"
    )
    if worst.fail_percent == math.inf:
        message, what_to_do = message + _GENERAL_RATE, advice.NAME_THE_MODEL
    else:
        message += f"; {limit_text(severity, f'{allowed:g}%')}"
    finding = Finding.of("slow", severity, gpu, message, what_to_do, worst.rate, limit)
    wait = host.waits.get(entry)
    # A long stage's whole wait for a CPU may fall within its worst ten seconds.
    if wait and (worst.sustained or cpu_wait.explains(wait, worst.rate, limit)):
        return cpu_wait.as_busy(finding, wait)
    return finding
