"""Applies every rule to a fleet's records."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from ..record import GpuRecord, Health, Record
from . import (
    completion,
    coverage,
    declared,
    events,
    health,
    nvlink,
    odd_one_out,
    pcie,
    presence,
    results,
    silence,
    speed,
    thermal,
    vote,
)
from .finding import VERDICTS, Finding
from .host_report import host_report
from .limits import Limits
from .outcome import HostReport, Report, Totals
from .readings import moments
from .visitors import allow_for_visitors

REPORT_FORMAT = 1

_HostRule = Callable[[Record, Limits], Iterable[Finding]]
_HOST_RULES: tuple[_HostRule, ...] = (
    results.wrong_result,
    completion.problems,
    silence.unanswered,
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
_FLEET_RULES = (
    vote.outvoted,
    speed.slow,
    presence.fleet_count,
    pcie.narrow_link,
    nvlink.links_down,
    odd_one_out.odd_ones,
)


def judge(records: Sequence[Record], limits: Limits, saved: Sequence[Record] = ()) -> Report:
    """`records` holds one for each host. Those in `saved` are other hosts, and only peers."""
    return _judge(records, limits, completion.unfinished, saved)


def judge_check(record: Record, limits: Limits) -> Report:
    """Of a plan with no stages. A pass says only that nothing speaks against a burn."""
    gpus = tuple(replace(gpu, under_load=_awake(gpu)) for gpu in record.gpus)
    return _judge([replace(record, gpus=gpus)], limits, completion.unfinished_check)


def _awake(gpu: GpuRecord) -> Health | None:
    """The links once CUDA has woken the GPU. Only a load is sure to raise the generation."""
    if not gpu.after:
        return None
    width = max(map(int, moments(gpu, "pcie_width")), default=None)
    generation = gpu.identity.max_pcie_generation
    return replace(gpu.after, pcie_width=width, pcie_generation=generation)


def _judge(
    records: Sequence[Record], limits: Limits, unfinished: _HostRule, saved: Sequence[Record] = ()
) -> Report:
    findings = {r.host: [*_own_findings(r, limits), *unfinished(r, limits)] for r in records}
    for fleet_rule in _FLEET_RULES:
        for host, finding in fleet_rule([*records, *saved], limits):
            if host in findings:
                findings[host].append(finding)
    hosts = {r.host: host_report(r, allow_for_visitors(r, findings[r.host])) for r in records}
    counts = Counter(host.verdict for host in hosts.values())
    return Report(
        format=REPORT_FORMAT,
        verdict=next((verdict for verdict in VERDICTS if counts[verdict]), "incomplete"),
        simulated=any(record.simulated for record in records),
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
        saved_peers=sum(bool(record.gpus) for record in saved),
    )


def _own_findings(record: Record, limits: Limits) -> Iterable[Finding]:
    for host_rule in _HOST_RULES:
        yield from host_rule(record, limits)
    for gpu in record.gpus:
        for gpu_rule in _GPU_RULES:
            yield from gpu_rule(gpu, limits)


def _rank(host: HostReport) -> tuple[int, float]:
    first_stage = (rate.mean for rate in host.rates if rate.stage == host.rates[0].stage)
    return VERDICTS.index(host.verdict), min(first_stage, default=0)
