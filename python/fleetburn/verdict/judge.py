"""Applies every rule to a fleet's records."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

from ..record import GpuRecord, Record, Stats
from . import completion, coverage, health, nvlink, pcie, presence, results, speed, thermal, vote
from .finding import SEVERITIES, VERDICTS, Finding, Verdict
from .limits import Limits
from .outcome import GpuReport, HostReport, Pulse, Rate, Report, Skip, Totals

REPORT_FORMAT = 1

_HOST_RULES = (
    results.wrong_result,
    completion.problems,
    completion.unfinished,
    completion.planted_fault,
    coverage.memory_shortfall,
    presence.declared_count,
    nvlink.cut_off,
)
_GPU_RULES = (
    thermal.throttling,
    thermal.overheat,
    health.ecc,
    health.states,
    health.xid,
    health.power_limit,
    pcie.replays,
    coverage.not_read,
    coverage.stopped_reading,
    coverage.idle_multiprocessors,
)
_FLEET_RULES = (vote.outvoted, speed.slow, presence.fleet_count, pcie.narrow_link)


def judge(records: Sequence[Record], limits: Limits) -> Report:
    """`records` holds one for each host."""
    findings = {record.host: list(_own_findings(record, limits)) for record in records}
    for fleet_rule in _FLEET_RULES:
        for host, finding in fleet_rule(records, limits):
            findings[host].append(finding)
    hosts = {record.host: _host_report(record, findings[record.host]) for record in records}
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
    )


def _own_findings(record: Record, limits: Limits) -> Iterable[Finding]:
    for host_rule in _HOST_RULES:
        yield from host_rule(record, limits)
    for gpu in record.gpus:
        for gpu_rule in _GPU_RULES:
            yield from gpu_rule(gpu, limits)


def _verdict(findings: Iterable[Finding]) -> Verdict:
    severities = {finding.severity for finding in findings}
    return next((verdict for verdict in VERDICTS if verdict in severities), "pass")


def _rank(host: HostReport) -> tuple[int, float]:
    first_stage = (rate.mean for rate in host.rates if rate.stage == host.rates[0].stage)
    return VERDICTS.index(host.verdict), min(first_stage, default=0)


def _host_report(record: Record, findings: list[Finding]) -> HostReport:
    identities = {gpu.identity.index: gpu.identity for gpu in record.gpus}

    def identified(finding: Finding) -> Finding:
        gpu = identities.get(-1 if finding.gpu is None else finding.gpu)
        if gpu is None:
            return finding
        return replace(finding, uuid=gpu.uuid, serial=gpu.serial, pci_address=gpu.pci_address)

    findings.sort(key=lambda finding: (SEVERITIES.index(finding.severity), finding.gpu or 0))
    return HostReport(
        verdict=_verdict(findings),
        simulated=record.simulated,
        findings=tuple(map(identified, findings)),
        rates=tuple(rate for gpu in record.gpus for rate in _rates(gpu)),
        gpus=tuple(_gpu_report(gpu, findings, len(record.stages)) for gpu in record.gpus),
        pulses=tuple(
            Pulse(gpu.identity.index, w.minimum, w.maximum, round(w.maximum - w.minimum, 4))
            for gpu in record.gpus
            for stage in gpu.stages
            if (w := stage.instant_power_w)
        ),
        skipped=tuple(
            dict.fromkeys(
                Skip(gpu.identity.index, stage.workload.name, stage.skipped)
                for gpu in record.gpus
                for stage in gpu.stages
                if stage.skipped
            )
        ),
    )


def _rates(gpu: GpuRecord) -> Iterable[Rate]:
    for stage in gpu.stages:
        if stage.rate:
            stats, workload = stage.rate.stats, stage.workload
            yield Rate(
                gpu=gpu.identity.index,
                stage=workload.name,
                unit=workload.unit,
                mean=stats.mean,
                minimum=stats.minimum,
                maximum=stats.maximum,
                deviation=stats.deviation,
                worst_sustained=stage.worst_sustained_rate,
                covered_bytes=workload.covered_bytes,
                free_bytes=workload.free_bytes,
                second_mean=stage.second_rate.mean if stage.second_rate else None,
                peer=workload.peer,
            )


def _gpu_report(gpu: GpuRecord, findings: list[Finding], stages: int) -> GpuReport:
    identity, telemetry = gpu.identity, gpu.telemetry
    verdict = _verdict(finding for finding in findings if finding.gpu == identity.index)
    if verdict != "fail" and not 0 < stages == sum(stage.finished for stage in gpu.stages):
        verdict = "incomplete"
    return GpuReport(
        index=identity.index,
        verdict=verdict,
        name=identity.name,
        uuid=identity.uuid,
        serial=identity.serial,
        pci_address=identity.pci_address,
        loaded_s=round(gpu.loaded_s, 3),
        checked=sum(stage.checked for stage in gpu.stages),
        wrong=sum(stage.wrong for stage in gpu.stages),
        peak_core_c=telemetry.core_c.stats.maximum if telemetry.core_c else None,
        peak_memory_c=telemetry.memory_c.stats.maximum if telemetry.memory_c else None,
        mean_power_w=_mean(stage.power_w for stage in gpu.stages),
        power_limit_w=gpu.before.power_limit_w,
        mean_sm_clock_mhz=_mean(stage.sm_clock_mhz for stage in gpu.stages),
    )


def _mean(parts: Iterable[Stats | None]) -> float | None:
    read = [stats for stats in parts if stats and stats.count > 0]
    if not read:
        return None
    return round(sum(s.mean * s.count for s in read) / sum(s.count for s in read), 1)
