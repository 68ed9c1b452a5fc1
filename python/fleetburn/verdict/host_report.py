"""Makes a host's part of the report from its record and its findings."""

from collections.abc import Iterable
from dataclasses import replace

from ..record import GpuRecord, Record, Stats
from .finding import SEVERITIES, VERDICTS, Finding, Verdict
from .outcome import GpuReport, HostReport, Pulse, Rate, Skip


def host_report(record: Record, findings: list[Finding]) -> HostReport:
    identities = {gpu.identity.index: gpu.identity for gpu in record.gpus}

    def identified(finding: Finding) -> Finding:
        gpu = identities.get(-1 if finding.gpu is None else finding.gpu)
        if gpu is None:
            return finding
        return replace(
            finding,
            uuid=gpu.uuid,
            serial=gpu.serial,
            pci_address=gpu.pci_address,
            module=gpu.module,
        )

    findings.sort(key=lambda finding: (SEVERITIES.index(finding.severity), finding.gpu or 0))
    return HostReport(
        verdict=_verdict(findings),
        simulated=record.simulated,
        findings=tuple(map(identified, findings)),
        rates=tuple(rate for gpu in record.gpus for rate in _rates(gpu)),
        gpus=tuple(_gpu_report(gpu, findings, record) for gpu in record.gpus),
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
        driver=record.facts.driver if record.facts else None,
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


def _gpu_report(gpu: GpuRecord, findings: list[Finding], record: Record) -> GpuReport:
    identity, telemetry = gpu.identity, gpu.telemetry
    verdict = _verdict(finding for finding in findings if finding.gpu == identity.index)
    finished = sum(stage.finished for stage in gpu.stages) == len(record.stages)
    if verdict != "fail" and not (
        finished and gpu.after and (gpu.stages or record.state == "finished")
    ):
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
        module=identity.module,
        vbios=identity.vbios,
        unread=gpu.before.unread,
    )


def _mean(parts: Iterable[Stats | None]) -> float | None:
    read = [stats for stats in parts if stats and stats.count > 0]
    if not read:
        return None
    return round(sum(s.mean * s.count for s in read) / sum(s.count for s in read), 1)


def _verdict(findings: Iterable[Finding]) -> Verdict:
    severities = {finding.severity for finding in findings}
    return next((verdict for verdict in VERDICTS if verdict in severities), "pass")
