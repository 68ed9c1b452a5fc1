"""Applies every rule to a fleet's records."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ..model.finding import VERDICTS, Finding, HostFinding
from ..model.limits import Limits
from ..model.record import GpuRecord, Health, Record
from ..model.report import HostReport, Report, Totals
from .baseline.regressions import settle
from .examined import Examined
from .host_report import host_figures, with_findings
from .outline import outline
from .rates import slow, unlike_settings
from .rates.host_rates import host_speeds
from .readings import moments
from .retest import saved_peers, without_saved_peer
from .rules import (
    applications,
    completion,
    coverage,
    declared,
    events,
    health,
    nvlink,
    nvml_timeouts,
    odd_one_out,
    pcie,
    presence,
    results,
    thermal,
    vote,
)
from .rules.other_processes import allow_for_visitors

REPORT_FORMAT = 1

_HostRule = Callable[[Record, Limits], Iterable[Finding]]
_HOST_RULES: tuple[_HostRule, ...] = (
    results.wrong_result,
    completion.problems,
    applications.not_run,
    applications.misnamed_figures,
    nvml_timeouts.unanswered,
    completion.planted_fault,
    coverage.memory_shortfall,
    presence.declared_count,
    declared.as_declared,
    health.power_limit,
    events.in_the_run,
    events.before_the_run,
    events.log_not_read,
    nvlink.cut_off,
)
_GPU_RULES = (
    thermal.throttling,
    thermal.overheat,
    health.ecc,
    health.spares,
    health.states,
    pcie.errors,
    nvlink.errors,
    coverage.not_read,
    coverage.stopped_reading,
    coverage.idle_multiprocessors,
)
# These get each record's outline, which has no stages, traces or events.
_FLEET_RULES = (
    presence.fleet_count,
    pcie.narrow_link,
    nvlink.links_down,
    odd_one_out.odd_ones,
)


def judge(records: Sequence[Record], limits: Limits, saved: Sequence[Record] = ()) -> Report:
    """`records` holds one for each host. Those in `saved` are other hosts, and only peers."""
    hosts, others = ([examine(record, limits) for record in each] for each in (records, saved))
    return judge_fleet(hosts, limits, saved_peers(hosts, others) if saved else None)


def judge_check(record: Record, limits: Limits) -> Report:
    """Of a plan with no stages. A pass says only that nothing speaks against a burn."""
    record = replace(record, gpus=tuple(replace(g, under_load=_awake(g)) for g in record.gpus))
    return judge_fleet([examine(record, limits, completion.unfinished_check)], limits)


def _awake(gpu: GpuRecord) -> Health | None:
    """The links once CUDA has woken the GPU. Only a load is sure to raise the generation."""
    if not gpu.after:
        return None
    width = max(map(int, moments(gpu, "pcie_width")), default=None)
    generation = gpu.identity.max_pcie_generation
    return replace(gpu.after, pcie_width=width, pcie_generation=generation)


def examine(
    record: Record, limits: Limits, unfinished: _HostRule = completion.unfinished
) -> Examined:
    record = applications.discounted(record)
    return Examined(
        outline(record),
        (*_own_findings(record, limits), *unfinished(record, limits)),
        host_figures(record),
        host_speeds(record, limits),
        vote.votes_of(record),
    )


def judge_fleet(
    examined: Sequence[Examined], limits: Limits, peers: Sequence[Examined] | None = None
) -> Report:
    """`limits` are those by which the hosts were examined. Only a retest has `peers`."""
    findings = {each.host: list(each.findings) for each in examined}
    for host, finding in _fleet_findings([*examined, *(peers or ())], limits):
        if host in findings:
            findings[host].append(finding)
    for host, finding in () if peers is None else without_saved_peer(examined, peers):
        findings[host].append(finding)
    figures = {each.host: each.figures for each in examined}
    for host, against, found in settle([(e.outline, e.baseline) for e in examined if e.baseline]):
        figures[host] = replace(figures[host], baseline=against)
        findings[host] = presence.joined_counts([*findings[host], *found])
    hosts = {
        e.host: with_findings(figures[e.host], allow_for_visitors(e.outline, findings[e.host]))
        for e in examined
    }
    counts = Counter(host.verdict for host in hosts.values())
    return Report(
        format=REPORT_FORMAT,
        verdict=next((verdict for verdict in VERDICTS if counts[verdict]), "incomplete"),
        simulated=any(host.simulated for host in hosts.values()),
        totals=Totals(
            hosts=len(hosts),
            gpus=sum(len(host.gpus) for host in hosts.values()),
            passed=counts["pass"],
            warned=counts["warn"],
            failed=counts["fail"],
            incomplete=counts["incomplete"],
        ),
        limits=limits,
        hosts={name: hosts[name] for name in sorted(hosts, key=lambda n: (_rank(hosts[n]), n))},
        saved_peers=len(peers or ()),
    )


def _own_findings(record: Record, limits: Limits) -> Iterable[Finding]:
    for host_rule in _HOST_RULES:
        yield from host_rule(record, limits)
    for gpu in record.gpus:
        for gpu_rule in _GPU_RULES:
            yield from gpu_rule(gpu, limits)


def _fleet_findings(fleet: Sequence[Examined], limits: Limits) -> Iterable[HostFinding]:
    yield from vote.outvoted({each.host: each.votes for each in fleet})
    speeds = {each.host: each.speeds for each in fleet}
    yield from slow.slow(speeds, limits)
    yield from unlike_settings.lone_hosts(speeds)
    for rule in _FLEET_RULES:
        yield from rule([each.outline for each in fleet], limits)


def _rank(host: HostReport) -> tuple[int, float]:
    first_stage = (rate.mean for rate in host.rates if rate.stage == host.rates[0].stage)
    return VERDICTS.index(host.verdict), min(first_stage, default=0)
