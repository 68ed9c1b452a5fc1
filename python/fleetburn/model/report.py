"""Defines the report on a run. These classes are public: report.json holds them field for field."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

from .fabric import PortTest
from .finding import VERDICTS, Finding, Verdict
from .limits import Limits
from .node.report import BuildEntry, LoadReport
from .node.state import NodePower, NotRead
from .ports import LinkLayer
from .record import Unread

Reference = Literal["physical", "known", "declared", "peers", "baseline"]

REPORT_FORMAT = 1
EXIT_STATUS = {"pass": 0, "warn": 0, "fail": 1, "incomplete": 3}


@dataclass(frozen=True)
class Rate:
    gpu: int
    stage: str
    unit: str
    mean: float
    minimum: float
    maximum: float
    deviation: float
    worst_sustained: float | None
    covered_bytes: int
    free_bytes: int
    second_mean: float | None = None  # only if the stage was measured a second time
    peer: int | None = None
    utilisation_percent: float | None = None  # the mean; only applications have one
    cpu_wait_percent: float | None = None
    references: tuple[Reference, ...] = ()  # what the rate was held against

    @property
    def best(self) -> float:
        return better_mean(self.mean, self.second_mean)


def better_mean(mean: float, second_mean: float | None) -> float:
    """Return the mean that is judged, which is the higher one if there are two."""
    return max(mean, second_mean or 0)


@dataclass(frozen=True)
class Pulse:
    """Gives the range of a GPU's instantaneous power during a pulse stage."""

    gpu: int
    lowest_w: float
    highest_w: float
    swing_w: float


@dataclass(frozen=True)
class Skip:
    gpu: int
    stage: str
    reason: str


@dataclass(frozen=True)
class Probed:
    """Holds one measurement that a driver probe made."""

    gpu: int
    stage: str
    name: str
    size: int | None
    size_unit: str
    unit: str
    median: float
    spread: float
    repeats: int


@dataclass(frozen=True)
class Compared:
    """Compares a rate, or a probe's measurement, with the same GPU's in the baseline."""

    gpu: int
    stage: str
    name: str | None  # the probe's measurement, or None for the stage's rate
    size: int | None
    size_unit: str
    unit: str
    before: float
    after: float
    worse_percent: float  # negative if it improved
    limit_percent: float
    noise_percent: float
    result: Literal["same", "better", "unclear", "regression"]
    peer: int | None = None


@dataclass(frozen=True)
class Remeasured:
    """Lists every measurement of a probe's figure that was past its limit at first."""

    gpu: int
    stage: str
    name: str | None
    size: int | None
    size_unit: str
    unit: str
    values: tuple[float, ...]  # in the order in which they were taken
    recovered: bool  # if so, its `Compared` has a later value; otherwise it has the first


@dataclass(frozen=True)
class Difference:
    """Names a setting or component that has changed since the baseline."""

    gpu: int | None
    what: str  # such as "driver" or "VBIOS"
    before: str | None
    after: str | None


@dataclass(frozen=True)
class AgainstBaseline:
    figures: Sequence[Compared]
    differences: tuple[Difference, ...]
    digests: int  # how many result checksums were compared with the baseline's
    taken_at: float | None = None  # when the baseline's burn began, as Unix time
    remeasured: tuple[Remeasured, ...] = ()


@dataclass(frozen=True)
class GpuReport:
    index: int
    verdict: Verdict
    name: str
    uuid: str
    serial: str | None
    pci_address: str | None
    loaded_s: float
    checked: int
    wrong: int
    peak_core_c: float | None
    peak_memory_c: float | None
    mean_power_w: float | None
    power_limit_w: float | None
    mean_sm_clock_mhz: float | None
    module: int | None = None
    vbios: str | None = None
    unread: dict[str, Unread] = field(default_factory=dict)
    checksums: int = 0  # how many it gave for comparison with other GPUs
    known_checksums: int = 0  # how many of those were compared with a known one
    no_known_checksum: tuple[str, ...] = ()  # the stages that gave checksums, none of them known


@dataclass(frozen=True)
class PortReport:
    name: str
    verdict: Verdict | None  # None if it carries no GPU traffic, and so was not judged
    link_layer: LinkLayer
    rail: int | None
    gpu: int | None
    guid: str | None
    serial: str | None
    pci_address: str | None
    state: str | None
    line_rate_gbps: float | None
    width: int | None
    new_errors: dict[str, int]  # the counters that grew during the run, and by how much
    # Only a test of the fabric gives the rest.
    gbps: float | None = None  # the rate by which it was judged
    references: tuple[Reference, ...] = ()  # what that was held against
    baseline_gbps: float | None = None
    tests: tuple[PortTest, ...] = ()


@dataclass(frozen=True)
class HostReport:
    verdict: Verdict
    simulated: bool
    findings: tuple[Finding, ...]  # worst first
    rates: Sequence[Rate]
    gpus: tuple[GpuReport, ...]
    pulses: tuple[Pulse, ...] = ()
    skipped: tuple[Skip, ...] = ()
    driver: str | None = None
    probes: Sequence[Probed] = ()
    baseline: AgainstBaseline | None = None  # None if the run has no baseline
    rack: str | None = None
    profile: str | None = None
    duration_s: float | None = None  # as planned
    started_at: float | None = None  # Unix times, by the host's clock
    ended_at: float | None = None
    ports: tuple[PortReport, ...] = ()
    switch: str | None = None
    build: tuple[BuildEntry, ...] = ()  # what the node is built of
    unread: tuple[NotRead, ...] = ()  # of the node; each GPU has its own
    loads: tuple[LoadReport, ...] = ()
    node_power: tuple[NodePower, ...] = ()


@dataclass(frozen=True)
class Totals:
    hosts: int
    gpus: int
    passed: int
    warned: int
    failed: int
    incomplete: int

    @classmethod
    def of(cls, verdicts: Iterable[Verdict], gpus: int) -> "Totals":
        counts = Counter(verdicts)
        by_verdict = (counts[verdict] for verdict in ("pass", "warn", "fail", "incomplete"))
        return cls(counts.total(), gpus, *by_verdict)

    @property
    def verdict(self) -> Verdict:
        """Return the worst host's verdict. Nothing passes without hosts."""
        counts = self.failed, self.incomplete, self.warned, self.passed
        return next((each for each, n in zip(VERDICTS, counts, strict=True) if n), "incomplete")


@dataclass(frozen=True)
class Report:
    format: int
    verdict: Verdict
    simulated: bool  # True if any host was simulated
    totals: Totals
    limits: Limits
    hosts: dict[str, HostReport]  # worst first, then slowest first
    saved_peers: int = 0  # how many hosts of an earlier run served as peers in a retest
    only_in_baseline: int = 0  # how many of the baseline's hosts are not in this run
    profile: str | None = None  # that of most hosts
    started_at: float | None = None  # Unix time of the first host's start, and the last one's end
    ended_at: float | None = None

    @property
    def exit_status(self) -> int:
        return EXIT_STATUS[self.verdict]
