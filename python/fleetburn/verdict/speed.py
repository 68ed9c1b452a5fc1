"""`slow`: each rate against the host's other GPUs, the other hosts and the model's known figure."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..record import GpuRecord, Record, StageResult
from .by_stage import StageFinding, one_for_each_gpu, subject
from .finding import RESEAT, RESET_AND_RETEST, Finding, HostFinding, Severity
from .limits import Limits
from .peer_rates import Measured, PeerRates, measured_rates
from .standards import ceiling, expected_figure

_ADVICE = "Look at its clocks, power and cooling, and retest. Return it if it stays slow."
_LINK_ADVICE = f"Look at its link, and at what else uses the host's memory. {RESEAT}"
_DECLARE = "Declare what it should reach, as expected_rates in the limits."


@dataclass(frozen=True)
class _Comparison:
    rate: Measured
    against: str
    standard: float
    warn_percent: float
    fail_percent: float

    @property
    def percent_under(self) -> float:
        return round(100 * (1 - self.rate.value / self.standard), 9)

    @property
    def fails(self) -> bool:
        return self.percent_under >= self.fail_percent


def slow(records: Sequence[Record], limits: Limits) -> Iterator[HostFinding]:
    hosts = {
        record.host: [
            (gpu, stage, rates)
            for gpu in record.gpus
            for stage, rates in measured_rates(record, gpu)
            if not stage.skipped
        ]
        for record in records
    }
    peers = PeerRates([rate for stages in hosts.values() for *_, rates in stages for rate in rates])
    for host, stages in hosts.items():
        found = [
            StageFinding(stage.workload, finding)
            for gpu, stage, rates in stages
            if (finding := _no_work(gpu, stage) or _judge(gpu, stage, rates, peers, limits))
        ]
        yield from ((host, finding) for finding in one_for_each_gpu(found))


def _no_work(gpu: GpuRecord, stage: StageResult) -> Finding | None:
    has_rate = not stage.workload.unit or (stage.best_rate or 0) > 0
    if (stage.checked > 0 and has_rate) or not stage.finished:
        return None
    message = f"{subject(gpu, stage)} finished no verified work"
    return Finding("slow", "fail", gpu.identity.index, message, RESET_AND_RETEST)


def _judge(
    gpu: GpuRecord, stage: StageResult, rates: list[Measured], peers: PeerRates, limits: Limits
) -> Finding | None:
    if not rates:
        return None
    if stage.workload.is_copy:
        limits = limits.for_copies()
    figure = expected_figure(gpu, stage, limits)
    comparisons = []
    for rate in rates:
        comparisons += [
            _Comparison(rate, *median, limits.warn_under_peers, limits.slow_percent)
            for median in peers.medians(rate)
        ]
        if figure:
            comparisons.append(
                _Comparison(rate, *figure, limits.fail_under_known, limits.fail_under_known)
            )
    finding = _slowest(gpu, stage, comparisons)
    if finding or figure:
        return finding
    return _without_a_figure(gpu, stage, rates[0].value, limits, has_peers=bool(comparisons))


def _slowest(gpu: GpuRecord, stage: StageResult, comparisons: list[_Comparison]) -> Finding | None:
    """One finding, from the first comparison that fails, or else the first that warns."""
    short = [c for c in comparisons if c.fails] or [
        c for c in comparisons if c.percent_under >= c.warn_percent
    ]
    if not short:
        return None
    worst, workload = short[0], stage.workload
    allowed = worst.fail_percent if worst.fails else worst.warn_percent
    severity: Severity = "fail" if worst.fails else "warn"
    twice = " in the better of two measurements" * bool(stage.second_rate)
    message = (
        f"{subject(gpu, stage)} {'fell for most of 10 s to' if worst.rate.sustained else 'ran at'} "
        f"{worst.rate.value:.1f} {workload.unit}{twice}, "
        f"{worst.percent_under:.1f}% under {worst.against} ({worst.standard:.1f}); "
        f"{allowed:g}% {severity}s"
    )
    advice = _LINK_ADVICE if workload.is_copy else _ADVICE
    limit = round(worst.standard * (1 - allowed / 100), 4)
    return Finding("slow", severity, gpu.identity.index, message, advice, worst.rate.value, limit)


def _without_a_figure(
    gpu: GpuRecord, stage: StageResult, rate: float, limits: Limits, has_peers: bool
) -> Finding | None:
    workload, index = stage.workload, gpu.identity.index
    most = ceiling(gpu, stage, limits)
    if most and rate < (floor := most.rate * most.percent / 100):
        message = (
            f"{subject(gpu, stage)} ran at {rate:.1f} {workload.unit}, "
            f"{100 * rate / most.rate:.0f}% of what {most.of} allows; "
            f"under {most.percent:g}% warns"
        )
        return Finding("slow", "warn", index, message, _DECLARE, rate, round(floor, 4))
    if has_peers or (most and workload.is_copy):
        return None
    message = f"{subject(gpu, stage)} has no peer and no known figure to be compared with"
    return Finding("not_compared", "info", index, message, _DECLARE)
