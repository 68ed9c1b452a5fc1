"""`slow`: each rate against the host's other GPUs, the other hosts and the model's known figure."""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

from ..record import GpuRecord, Record, StageResult
from .finding import RESET_AND_RETEST, Finding, HostFinding, Severity
from .known_rates import known_rate, operations_per_clock
from .limits import Limits
from .peers import Pool

_ADVICE = "Look at its clocks, power and cooling, and retest. Return it if it stays slow."


@dataclass(frozen=True)
class _Rate:
    """A stage's mean, or its worst sustained window. Like is compared with like."""

    host: str
    group: Hashable
    value: float
    sustained: bool
    is_peer: bool  # work that is wrong or cut short sets no standard for others


@dataclass(frozen=True)
class _Comparison:
    rate: _Rate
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
    stages = [
        (record, gpu, stage, _rates(record, position, gpu, stage))
        for record in records
        for gpu in record.gpus
        for position, stage in enumerate(gpu.stages)
    ]
    peers = _Peers([rate for *_, rates in stages for rate in rates if rate.is_peer])
    for record, gpu, stage, rates in stages:
        comparisons = [
            comparison
            for rate in rates
            for comparison in (*peers.compare(rate, limits), *_to_known(rate, gpu, stage, limits))
        ]
        finding = _no_work(gpu, stage) or _slowest(gpu, stage, comparisons)
        if rates and not finding and _standard(gpu, stage, limits) is None:
            finding = _unknown_model(gpu, stage, limits, has_peers=bool(comparisons))
        if finding:
            yield record.host, finding


def _rates(record: Record, position: int, gpu: GpuRecord, stage: StageResult) -> list[_Rate]:
    if stage.rate is None:
        return []
    workload, identity = stage.workload, gpu.identity
    card = (record.simulated, identity.name, identity.pci_id, gpu.before.power_limit_w)
    group = (card, position, workload.name, workload.settings)
    sound = stage.finished and not stage.wrong
    return [
        _Rate(record.host, (group, sustained), value, sustained, sound and value > 0)
        for sustained, value in ((False, stage.rate.stats.mean), (True, stage.worst_sustained_rate))
        if value is not None
    ]


class _Peers:
    def __init__(self, rates: Sequence[_Rate]) -> None:
        fleet: dict[Hashable, list[float]] = defaultdict(list)
        self._on_host: dict[Hashable, list[float]] = defaultdict(list)
        for rate in rates:
            fleet[rate.group].append(rate.value)
            self._on_host[rate.host, rate.group].append(rate.value)
        self._fleet = {group: Pool(values) for group, values in fleet.items()}

    def compare(self, rate: _Rate, limits: Limits) -> Iterator[_Comparison]:
        if rate.group not in self._fleet:
            return
        on_host = self._on_host[rate.host, rate.group]
        medians = {
            "the other GPUs of this host": Pool(on_host).median_without(
                [rate.value] * rate.is_peer
            ),
            # Without its own host, so that a host that is slow throughout cannot vouch for itself.
            "the rest of the fleet": self._fleet[rate.group].median_without(on_host),
        }
        for against, median in medians.items():
            if median is not None:
                yield _Comparison(
                    rate, against, median, limits.warn_under_peers, limits.slow_percent
                )


def _standard(gpu: GpuRecord, stage: StageResult, limits: Limits) -> tuple[str, float] | None:
    if declared := limits.expected_rates.get(stage.workload.name):
        return "the declared figure", declared
    known = known_rate(gpu.identity, stage.workload.name)
    limit_w, default_w = gpu.before.power_limit_w, gpu.identity.default_power_limit_w
    if known is None or (limit_w and default_w and limit_w < default_w):
        return None
    return "this model's known figure", known


def _to_known(
    rate: _Rate, gpu: GpuRecord, stage: StageResult, limits: Limits
) -> Iterator[_Comparison]:
    if standard := _standard(gpu, stage, limits):
        yield _Comparison(rate, *standard, limits.fail_under_known, limits.fail_under_known)


def _no_work(gpu: GpuRecord, stage: StageResult) -> Finding | None:
    worked = stage.checked > 0 and stage.rate is not None and stage.rate.stats.mean > 0
    if worked or not stage.finished:
        return None
    message = f"{stage.workload.name} finished no verified work"
    return Finding("slow", "fail", gpu.identity.index, message, RESET_AND_RETEST)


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
    message = (
        f"{workload.name} {'fell for most of 10 s to' if worst.rate.sustained else 'ran at'} "
        f"{worst.rate.value:.1f} {workload.unit}, {worst.percent_under:.1f}% under "
        f"{worst.against} ({worst.standard:.1f}); {allowed:g}% {severity}s"
    )
    limit = round(worst.standard * (1 - allowed / 100), 4)
    return Finding("slow", severity, gpu.identity.index, message, _ADVICE, worst.rate.value, limit)


def _unknown_model(
    gpu: GpuRecord, stage: StageResult, limits: Limits, has_peers: bool
) -> Finding | None:
    workload, index = stage.workload, gpu.identity.index
    declare = (
        f"Declare what it should reach: expected_rates: {{{workload.name}: ...}} in the limits."
    )
    per_clock = operations_per_clock(gpu.identity, workload.name) or 0
    clock_mhz = stage.sm_clock_mhz.mean if stage.sm_clock_mhz else 0
    peak = per_clock * workload.multiprocessors * clock_mhz / 1e6
    if stage.rate and stage.rate.stats.mean < peak * limits.work_per_clock_percent / 100:
        mean, floor = stage.rate.stats.mean, peak * limits.work_per_clock_percent / 100
        message = (
            f"{workload.name} ran at {mean:.1f} {workload.unit}, {100 * mean / peak:.0f}% of what "
            f"its clock allows; under {limits.work_per_clock_percent:g}% warns"
        )
        return Finding("slow", "warn", index, message, declare, mean, round(floor, 4))
    if has_peers:
        return None
    message = f"{workload.name} has no peer and no known figure to be compared with"
    return Finding("not_compared", "info", index, message, declare)
