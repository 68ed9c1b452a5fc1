"""Reduces a judged host to a `HostRun`."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from ...model.finding import RUN_AGAIN, Finding
from ...model.host_run import (
    Card,
    CardFigures,
    CardWork,
    Comparison,
    HostRun,
    Machine,
    RunFinding,
    is_about_network,
    is_about_node,
    port_name,
)
from ...model.limits import Limits
from ...model.record import GpuRecord, Record
from ...model.report import HostReport, Report
from ...model.stage_types import stage_type_of
from ..checks import NO_GPU_STAGE
from ..checksums.coverage import GpuCoverage, known_coverage
from ..examined import Examined
from ..host_report import finished_stages
from ..judge import judge_fleet
from ..rules.duplicates import is_made_up
from .blind_spots import blind_spots, lone_votes, voters
from .node_outline import NodePeers, as_judged, loaded_stages, seen_node
from .port_outline import passed_traffic, seen_ports, uplink_rates, with_blamed_ports

_COUNTERS = (
    "ecc_corrected",
    "ecc_uncorrected",
    "pcie_replays",
    "pcie_corrected",
    "nvlink_errors",
    "nvlink_uncorrected",
    "nvlink_recoveries",
    "c2c_errors",
)
_LIFETIME_COUNTERS = ("ecc_lifetime_uncorrected", "remapped_rows", "retired_pages")
# Short of a failure, these too can show only beside other GPUs.
_COMPARED = (
    "disputed_result",
    "nvlink",
    "odd_one_out",
    "part_missing",
    "pcie_link",
    "runs_hot",
    "slow",
)
_DIP = 0.97  # of the mean; a healthy GPU's worst ten seconds are above this


def outline(record: Record, report: HostReport, limits: Limits) -> HostRun:
    """Take what only the whole record has. `with_verdicts` adds the rest."""
    plan, facts = record.plan, record.facts
    machine = Machine(rack=report.rack)
    if facts:
        about = facts.gpu_count, facts.server_model, facts.server_serial, facts.driver
        ports, node = seen_ports(record), seen_node(record)
        machine = Machine(*about, report.rack, ports, report.switch, node)
    uuids = Counter(gpu.identity.uuid for gpu in record.gpus)
    report = replace(report, rates=tuple(report.rates))  # each GPU passes over them
    return HostRun(
        host=record.host,
        run="",
        at=record.started_at or 0,
        burn=record.started_at,
        ended=record.state != "running",
        simulated=record.simulated if plan else None,
        # Without what differs by host, a fleet has one plan, which is stored once.
        plan=plan and replace(plan, simulation=None, pulse_phase=None, rack=None, switch=None),
        limits=limits,
        machine=machine,
        cards=tuple(_card(record.host, gpu, uuids) for gpu in record.gpus),
        work=tuple(_work(record, gpu, machine.gpu_count) for gpu in record.gpus),
        figures=tuple(_figures(gpu, report) for gpu in record.gpus),
        units={rate.stage: rate.unit for rate in report.rates},
        loads=tuple(loaded_stages(record)),
    )


def with_verdicts(
    outlines: Mapping[str, HostRun],
    examined: Mapping[str, Examined],
    saved_peers: Sequence[Examined],
    report: Report,
) -> Iterator[HostRun]:
    if not outlines:
        return
    failing = Counter(
        code
        for host in report.hosts.values()
        for code in {finding.code for finding in host.findings if finding.blocks}
    )
    fleet = [*examined.values(), *saved_peers]
    hosts_with, votes = Counter(model for each in fleet for model in _models(each)), voters(fleet)
    uplinks, node_peers = uplink_rates(report), NodePeers(each.record for each in fleet)
    for name, run in outlines.items():
        host, lone = report.hosts[name], lone_votes(examined[name], votes)
        known = known_coverage(examined[name].votes)
        peer_hosts = max((hosts_with[model] - 1 for model in _models(examined[name])), default=0)
        is_alone = not peer_hosts and len(run.cards) == 1
        findings = [each for each in _without_planted(host) if each.severity != "info"]
        needs = _references(findings, examined[name], report.limits)
        yield replace(
            run,
            findings=tuple(
                RunFinding(finding, need, max(failing[finding.code] - 1, 0))
                for finding, need in zip(findings, needs, strict=True)
            ),
            peer_hosts=peer_hosts,
            work=tuple(
                _with_votes(work, lone.get(card.index, ()), known.get(card.index, {}), is_alone)
                for card, work in zip(run.cards, run.work, strict=True)
            ),
            baseline_at=host.baseline.taken_at if host.baseline else None,
            machine=with_blamed_ports(run.machine, host),
            traffic=tuple(passed_traffic(host, run.plan)),
            uplink_gbps=uplinks.get(host.switch),
            loads=tuple(as_judged(stage, host.findings) for stage in run.loads),
            node_peers=node_peers.of(examined[name].record),
        )


def _with_votes(
    work: CardWork, lone: Sequence[str], known: GpuCoverage, is_alone: bool
) -> CardWork:
    # The label names the stage, or a right `gemm-bf16` would clear the same checksum in `combined`.
    answers = [(f"{a.known} of {name}", a) for name, stage in known.items() for a in stage.known]
    if not (lone or answers):
        return work
    missed = {label for label, answer in answers if answer.is_wrong}
    return replace(
        work,
        lone_votes=tuple(lone),
        gave_known=tuple(sorted({label for label, _ in answers} - missed)),
        missed_known=tuple(sorted(missed)),
        judged_by_known=tuple(
            name
            for name, stage in known.items()
            if any(each.is_wrong for each in stage.known)
            if is_alone or len(stage.known) == stage.checksums
        ),
    )


def _models(host: Examined) -> set[tuple[bool, str]]:
    """A host whose stages all left its GPUs idle is no peer for a GPU."""
    if any(skip.reason == NO_GPU_STAGE for skip in host.report.skipped):
        return set()
    return {(host.record.simulated, gpu.identity.name) for gpu in host.record.gpus}


def _without_planted(host: HostReport) -> Iterator[Finding]:
    """A bit that was flipped on purpose says nothing against the card, and nothing for it."""
    planted = {each.gpu for each in host.findings if each.code == "planted_fault"}
    ports = {port.name for port in host.ports if port.gpu in planted}
    for finding in host.findings:
        # A GPU's flipped bit also shows on its port, and in a collective that traced nothing.
        together = any(stage_type_of(each.stage).scope == "host_gpus" for each in finding.stages)
        is_shared = planted and together and finding.gpu is None and not is_about_node(finding)
        is_planted = finding.gpu in planted or port_name(finding) in ports or is_shared
        if finding.code == "wrong_result" and is_planted:
            message = "a bit was flipped on purpose, so its results prove nothing"
            finding = replace(finding, code="planted_fault", severity="incomplete", message=message)
            finding = replace(finding.with_advice(RUN_AGAIN), stages=())
        yield finding


def _references(findings: list[Finding], host: Examined, limits: Limits) -> list[Comparison]:
    """Find what each finding was compared with, by judging the host again without its peers."""

    def may_need_peers(finding: Finding) -> bool:
        if is_about_network(finding):
            return False  # a port is held to the finding's own limit instead
        return finding.severity == "fail" or finding.code in _COMPARED

    if not any(map(may_need_peers, findings)):
        return ["nothing"] * len(findings)

    def alone(each: Examined) -> tuple[Finding, ...]:
        return judge_fleet([each], limits).hosts[each.host].findings

    trials: dict[Comparison, tuple[Finding, ...]] = {
        "nothing": host.findings,
        "host": alone(replace(host, baseline=None)),
        "baseline": alone(host) if host.baseline else (),
    }

    def needed_for(finding: Finding) -> Comparison:
        if finding.code == "regression":
            return "baseline"
        key = _subject(finding)
        severities = finding.severity, finding.overridden_from
        for reference, found in trials.items():
            if any(_subject(f) == key and f.severity in severities for f in found):
                return reference
        return "fleet"

    return [needed_for(each) if may_need_peers(each) else "nothing" for each in findings]


def _subject(finding: Finding) -> object:
    return finding.code, finding.gpu, finding.part if is_about_node(finding) else None


def _card(host: str, gpu: GpuRecord, uuids: Counter[str]) -> Card:
    card = gpu.identity
    is_placeholder = is_made_up(card.uuid) or uuids[card.uuid] > 1
    key = f"{host}/{card.pci_address or card.index}/{card.serial}" if is_placeholder else card.uuid
    names = card.name, card.uuid, card.serial, card.pci_address, card.module, card.pci_id
    return Card(key, card.index, *names, card.capability, card.core_limit_c, card.memory_limit_c)


def _work(record: Record, gpu: GpuRecord, gpu_count: int) -> CardWork:
    done = finished_stages(gpu)
    finished = bool(done) and len(done) == len(record.stages) and gpu.after is not None
    capability, tested = gpu.identity.capability, len(record.gpus)
    skipped = {
        s.workload.name: spec
        for spec, s in zip(record.stages, gpu.stages, strict=False)
        if s.skipped
    }
    left_out = (
        name
        for name, spec in skipped.items()
        if spec.skip_reason(capability, tested) and not spec.skip_reason(capability, gpu_count)
    )
    return CardWork(finished, tuple(skipped), tuple(left_out), tuple(blind_spots(record, gpu)))


def _figures(gpu: GpuRecord, report: HostReport) -> CardFigures:
    index, before, after = gpu.identity.index, gpu.before.numbers(), gpu.after or gpu.before
    judged = next(each for each in report.gpus if each.index == index)
    rates: dict[str, float] = {}
    dips: dict[str, float] = {}
    for rate in report.rates:
        if rate.gpu == index:
            rates[rate.stage] = min(rate.best, rates.get(rate.stage, rate.best))
            if (worst := rate.worst_sustained) is not None and worst < _DIP * rate.best:
                dips[rate.stage] = min(worst, dips.get(rate.stage, worst))
    last = {name: int(value) for name, value in after.numbers().items() if value is not None}
    grown = {
        n: last[n] - int(first) for n in _COUNTERS if n in last and (first := before[n]) is not None
    }
    return CardFigures(
        rates,
        dips,
        judged.power_limit_w,
        judged.mean_power_w,
        judged.peak_core_c,
        judged.peak_memory_c,
        judged.wrong,
        {name: max(count, 0) for name, count in grown.items()},
        {name: last[name] for name in _LIFETIME_COUNTERS if name in last},
    )
