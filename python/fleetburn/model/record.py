"""A record holds the facts of one host's burn, and no verdict.

Released records must open for ever. Put a new field last and give it a default; any other change
needs a new FORMAT and a migration in store/. None always means "not read", never zero. A time
that ends in `_at_s` counts from `Record.started_at`.

Nothing changes a record in place. A few of its classes are nevertheless not frozen: a fleet has
millions of their objects, and a frozen class takes five times as long to build.
"""

from dataclasses import dataclass, field, replace
from typing import Literal

from .. import __version__
from .collectives import Operation
from .events import KernelLog, XidEvent
from .fabric import FabricRecord
from .look_back import LookBack
from .node.loads import LoadResult
from .node.state import NodeRecord
from .plan import Expected, Plan
from .ports import PortRecord
from .stage import StageSpec, ToleranceClass
from .stage_types import stage_type_of

FORMAT = 3
# Numbers fleetburn's way of computing a ballot's digest. Raise it if a healthy GPU could give
# another digest for the same workload and question. docs/checksums.md says how CI notices that.
DIGEST_METHOD = 1

ProblemKind = Literal[
    "no_gpu",  # none on the bus
    "not_in_driver",  # on the bus, but NVML or CUDA does not have it
    "lost",  # vanished
    "hidden",  # by CUDA_VISIBLE_DEVICES
    "busy",
    "mig",
    "driver",  # the driver, CUDA or a Python package does not work
    "hang",
    "unanswered",  # by NVML
    "lingering",  # its worker did not end when it was killed
    "crash",
    "reset_required",
    "too_hot",  # the load was stopped short of the shutdown temperature, or the operator's
    "not_run",
    "unreachable",
    "host_lost",
    "rebooted",
    "disk",  # the record could not be saved
    "bad_record",
]
ENDS_THE_RUN: tuple[ProblemKind, ...] = ("rebooted", "host_lost", "disk")  # on the whole host
Unread = Literal["unsupported", "old_driver", "no_permission", "failed"]
# These are read only under load, because a link slows down or sleeps while its GPU is idle.
LINK_STATES = ("pcie_width", "pcie_generation", "nvlinks_up")


@dataclass(frozen=True)
class Problem:
    """A problem kept the plan from being carried out, on one GPU or on the whole host."""

    kind: ProblemKind
    detail: str
    gpu: int | None = None
    peer: int | None = None  # the GPU that it was copying to
    at_s: float | None = None


NO_CUDA_ERROR = "; it printed no CUDA error"  # ends the detail of such an application's crash
RESTARTED = Problem("rebooted", "the host restarted before the burn's end")


@dataclass
class Stats:
    count: int
    mean: float
    minimum: float
    maximum: float
    deviation: float


@dataclass
class Trace:
    """A trace follows a quantity over time. `values[i]` covers step `first_step + i` of the run."""

    stats: Stats
    step_s: float
    values: tuple[float | None, ...]
    first_step: int = 0


@dataclass(frozen=True)
class Identity:
    index: int  # as nvidia-smi shows it
    uuid: str
    name: str
    pci_address: str | None = None
    pci_id: str | None = None  # the device ID, such as "2330"
    serial: str | None = None
    vbios: str | None = None
    capability: int | None = None  # 90 is compute capability 9.0
    memory_bytes: int | None = None
    default_power_limit_w: float | None = None
    core_limit_c: float | None = None
    memory_limit_c: float | None = None
    shutdown_c: float | None = None
    module: int | None = None  # its slot on a baseboard
    part_number: str | None = None
    inforom: str | None = None
    gsp_firmware: str | None = None
    max_pcie_width: int | None = None
    max_pcie_generation: int | None = None  # that both the card and its slot have
    bridges: tuple[str, ...] = ()  # the PCI addresses between the CPU and it
    # The card's ratings. Unlike its present clocks, no setting and no throttling changes them.
    max_sm_clock_mhz: float | None = None
    max_memory_clock_mhz: float | None = None
    memory_bus_bits: int | None = None
    nvlink_count: int | None = None  # the links that it has, whether or not they are up
    c2c_gbs: float | None = None  # one way, over all of its NVLink-C2C links to the CPU
    shutdown_margin_c: float | None = None  # the T.Limit margin, below 0, at which it shuts down


@dataclass(frozen=True)
class Health:
    """This holds a GPU's counters and states at one moment."""

    ecc_corrected: int | None = None
    ecc_uncorrected: int | None = None
    remap_pending: int | None = None
    remap_failed: int | None = None
    pcie_width: int | None = None
    pcie_generation: int | None = None
    pcie_replays: int | None = None
    power_limit_w: float | None = None
    recovery_action: int | None = None
    mig: int | None = None
    processes: tuple[str, ...] | None = None
    ecc_mode: int | None = None
    ecc_lifetime_uncorrected: int | None = None
    sram_worn_out: int | None = None  # its errors have passed NVIDIA's limit for a return
    remapped_rows: int | None = None
    retired_pages: int | None = None
    retirement_pending: int | None = None
    repair_pending: int | None = None  # of a memory channel or an SM pair
    inforom_corrupt: int | None = None
    pcie_corrected: int | None = None
    pcie_bad_packets: int | None = None
    pcie_nonfatal: int | None = None
    pcie_fatal: int | None = None
    nvlinks_up: int | None = None  # a bit for each link
    nvlink_errors: int | None = None  # corrected ones, which only cards before Blackwell count
    nvlink_recoveries: int | None = None
    fabric_ready: int | None = None  # None unless it is attached to an NVSwitch fabric
    unread: dict[str, Unread] = field(default_factory=dict)  # why each missing reading is missing
    event_bits: int | None = None  # NVML's clock events; only read while there is no load
    nvlink_uncorrected: int | None = None  # Blackwell's symbol, packet and link integrity errors
    fabric_health: int | None = None  # NVML's summary: 1 healthy, 2 unhealthy, 3 limited capacity
    fabric_health_mask: int | None = None  # NVML's reasons for it; see nvml.h
    c2c_links_up: int | None = None  # how many
    c2c_links_down: int | None = None
    c2c_errors: int | None = None  # CRC errors and replays

    def numbers(self) -> dict[str, float | None]:
        return {
            k: v for k, v in vars(self).items() if k not in ("processes", "unread", "event_bits")
        }


@dataclass(frozen=True)
class ReadingChange:
    at_s: float
    value: float


@dataclass(frozen=True)
class History:
    """This says how one of Health's numbers changed. A link's state counts only under load."""

    changes: tuple[ReadingChange, ...]  # the first few, the lowest, the highest and the last
    worst_minute: float = 0  # the most that it grew in a minute


@dataclass(frozen=True)
class ClockEvent:
    """This sums the time under load for which one bit of NVML's clock event mask was set."""

    bit: int
    seconds: float
    lasting_s: float  # the part of it that was more than a flicker in a single sample
    first_at_s: float | None = None
    last_at_s: float | None = None
    sampled_s: float | None = None  # by the samples alone; 0 if only the driver's counter moved


@dataclass(frozen=True)
class RawSample:
    at_s: float
    core_c: float | None
    memory_c: float | None
    power_w: float | None
    sm_clock_mhz: float | None
    event_bits: int | None


@dataclass(frozen=True)
class Telemetry:
    samples: int
    core_c: Trace | None
    memory_c: Trace | None
    power_w: Trace | None
    sm_clock_mhz: Trace | None
    memory_clock_mhz: Trace | None
    clock_events: tuple[ClockEvent, ...] | None
    clock_event_samples: int | None = None  # in which they could be read
    last_samples: tuple[RawSample, ...] = ()
    # NVML's T.Limit: the degrees left to the nearest operating limit, the core's or the memory's.
    lowest_margin_c: float | None = None


@dataclass(frozen=True)
class WrongElement:
    row: int | None  # in a product
    column: int | None
    ring_offset: int  # in bytes, from the start of the memory that holds the stage's results
    expected: str  # bit patterns, in hexadecimal
    found: str
    address: int | None = None  # virtual, in the worker's process


@dataclass(frozen=True)
class Mismatch:
    """A mismatch describes one wrong result, compared element by element."""

    result: int  # the result's number in the stage
    operands: str  # their kind, or the pattern's name
    elements: int  # 0: the check itself gave a wrong answer
    nans: int
    bits: tuple[int, ...]  # that differ in any element
    examples: tuple[WrongElement, ...]  # a few, by their offset
    first_offset: int | None = None
    last_offset: int | None = None
    multiprocessors: tuple[int, ...] = ()  # that were wrong, where the stage can tell
    detail: str = ""  # what was wrong with an application's result, in words


@dataclass(frozen=True)
class Ballot:
    """A GPU votes with the digest of a result that it got twice. Identical GPUs must agree."""

    question: str  # the algorithm and the operands
    digest: str


@dataclass(frozen=True)
class Workload:
    """A workload says what a stage really ran on one GPU."""

    name: str  # such as "gemm-bf16"
    settings: str  # rates are compared only where name and settings are equal
    unit: str  # empty for a stage that has no rate
    library: str
    covered_bytes: int
    free_bytes: int
    multiprocessors: int
    standard: bool = True  # whether a model's known figure holds for these settings
    peer: int | None = None  # the GPU that it copies to
    noisy: bool = False  # its rate depends on the host's CPUs, and gets wider limits

    @property
    def is_copy(self) -> bool:
        return stage_type_of(self.name).is_copy

    @property
    def is_host_wide(self) -> bool:
        """Return True if all of the host's GPUs did it together, so that they share its rate."""
        return stage_type_of(self.name).scope == "host_gpus"

    @property
    def tolerance_class(self) -> ToleranceClass:
        return stage_type_of(self.name).tolerance_class(self)

    @property
    def over_nvlink(self) -> bool:
        return self.settings.startswith("NVLink")


Family = Literal["kernel", "copy", "overlap", "latency", "tail"]
TIME_FAMILIES: tuple[Family, ...] = ("latency", "tail")  # less is better; in the others, more is


@dataclass
class Measure:
    """A measure summarises one quantity of a probe over its repeats."""

    name: str  # such as "launch-and-wait"; with the size, unique in its stage
    family: Family
    unit: str
    size: int | None  # where it is measured across sizes
    size_unit: str  # "atoms", "bytes" or empty
    median: float
    spread: float  # half the range of the middle 68% of the repeats: a robust deviation
    repeats: int
    best_sixth: float | None = None  # a sixth of the repeats were at least this good


@dataclass(frozen=True)
class Remeasurement:
    """A probe ran again to its end, because a measure was worse than in the baseline."""

    began_at_s: float
    measures: tuple[Measure, ...]


# After "error", of NCCL or other software, nothing is known of the hardware.
GroupOutcome = Literal["right", "wrong", "hang", "crash", "error"]


@dataclass(frozen=True)
class Sighting:
    """A sighting says what one rank found wrong."""

    rank: int
    wrong: int = 0  # results of collectives
    sources: tuple[int, ...] = ()  # the ranks whose data was wrong; a sum does not tell
    own_input_wrong: bool = False  # its input had changed in its GPU's memory
    wrong_products: int = 0  # of the GEMM beside the collective


@dataclass(frozen=True)
class GroupTest:
    """This says how some of a host's ranks fared together."""

    ranks: tuple[int, ...]
    outcome: GroupOutcome
    checked: int = 0
    sightings: tuple[Sighting, ...] = ()
    mismatch: Mismatch | None = None
    stopped: tuple[int, ...] = ()  # the ranks that died or fell silent while the others did not
    detail: str = ""  # of a hang, a crash or an error


@dataclass(frozen=True)
class Incident:
    """An incident is a collective that failed, with the retests that looked for its cause."""

    operation: Operation
    gpus: tuple[int, ...]  # the index of each rank's GPU, by the rank's number
    test: GroupTest
    retests: tuple[GroupTest, ...] = ()  # in pairs


@dataclass
class StageResult:
    workload: Workload
    finished: bool
    loaded_s: float  # timed on the GPU, warm-up included
    checked: int
    wrong: int
    mismatches: tuple[Mismatch, ...]  # the first few of `wrong`
    # The rest leave the warm-up out.
    rate: Trace | None
    worst_sustained_rate: float | None
    power_w: Stats | None
    sm_clock_mhz: Stats | None
    second_rate: Stats | None = None  # where a marginal rate was measured again
    instant_power_w: Stats | None = None  # during pulses
    multiprocessors_seen: int | None = None  # where the stage can tell
    ballots: tuple[Ballot, ...] = ()
    skipped: str | None = None  # why the GPU, or the application, could not run it
    began_at_s: float | None = None
    first_wrong_at_s: float | None = None
    measures: tuple[Measure, ...] = ()  # such as a probe's, which has no rate
    # Only applications have these: the time that a kernel ran, and the time spent waiting for CPUs.
    utilisation_percent: Stats | None = None
    cpu_wait_percent: float | None = None
    # A wrong peer copy is tried again through the host's memory. This says if that came out right.
    right_without_peer_access: bool | None = None
    # Every GPU of the group has this. Only those that it leaves under suspicion count as `wrong`.
    incident: Incident | None = None
    unsupported: bool = False  # it was skipped because this card or host cannot run it
    # These follow `measures`. Their time and their checks count in the fields above.
    remeasurements: tuple[Remeasurement, ...] = ()

    @property
    def best_rate(self) -> float | None:
        """Return the better of two measurements, since noise only ever lowers a rate."""
        first, second = self.rate, self.second_rate
        if second is None:
            return first.stats.mean if first else None
        return max(first.stats.mean, second.mean) if first else second.mean


@dataclass(frozen=True)
class GpuRecord:
    identity: Identity
    before: Health
    under_load: Health | None
    after: Health | None
    telemetry: Telemetry
    xids: tuple[XidEvent, ...] | None
    stages: tuple[StageResult, ...]  # in the order of `Record.stages`
    history: dict[str, History] = field(default_factory=dict)
    visitors: tuple[str, ...] = ()  # other processes that used it during the burn
    visits: int = 0  # the number of readings that showed such a process
    allowed_processes: tuple[str, ...] = ()  # that used it too, but that the plan allows

    @property
    def loaded_s(self) -> float:
        return sum(stage.loaded_s for stage in self.stages)


@dataclass(frozen=True)
class HostFacts:
    gpu_count: int  # that the driver lists, selected or not
    hidden_gpus: int = 0  # on the bus, but kept from this process by a container or vfio
    server_model: str | None = None
    kernel: str | None = None
    driver: str | None = None
    server_serial: str | None = None
    system: str | None = None
    nvswitches: int | None = None


@dataclass(frozen=True)
class Boot:
    """A boot identifies the machine, and shows whether it has restarted since."""

    machine: str
    id: str


@dataclass(frozen=True)
class Record:
    host: str
    state: Literal["running", "finished", "interrupted"]
    simulated: bool
    plan: Plan | None  # None where the controller wrote the record for a host that gave none
    facts: HostFacts | None
    gpus: tuple[GpuRecord, ...]
    problems: tuple[Problem, ...]
    started_at: float | None = None  # Unix times, by the host's clock
    load_started_at: float | None = None
    ended_at: float | None = None
    fleetburn: str = __version__
    format: int = FORMAT
    fitted_stages: tuple[StageSpec, ...] | None = None  # the plan's stages, fitted to these GPUs
    kernel_log: KernelLog | None = None
    boot: Boot | None = None
    saved_at: float | None = None
    planned_at: float | None = None  # when the load was to start
    ports: tuple[PortRecord, ...] | None = None
    fabric: FabricRecord | None = None
    node: NodeRecord | None = None
    loads: tuple[LoadResult, ...] = ()  # of the CPUs, memory and drive, in the order of their start
    look_back: LookBack | None = None  # only of a check with --since
    digest_method: int = 1  # not DIGEST_METHOD: a record without this field keeps the first one

    @property
    def is_of_first_release(self) -> bool:
        """A later release may be unable to list the ports, but always tries to read the node."""
        return self.ports is None and self.node is None

    def with_problem(self, problem: Problem) -> "Record":
        return replace(self, problems=(*self.problems, problem))

    def as_seen_from(self, boot_id: str | None) -> "Record":
        """Add the problem `rebooted` to an unfinished record whose host has restarted since."""
        explained = any(problem.kind == "rebooted" for problem in self.problems)
        if self.state != "running" or explained or not (self.boot and boot_id):
            return self
        if boot_id == self.boot.id:
            return self
        return self.with_problem(RESTARTED)

    @property
    def stages(self) -> tuple[StageSpec, ...]:
        """Return the stages for which each GPU has a result."""
        return tuple(spec for spec in self.all_stages if spec.scope != "host")

    @property
    def planned_loads(self) -> tuple[tuple[str, StageSpec], ...]:
        """Return each load that `loads` should have, after the name of its stage."""
        return tuple((s.stage_name(), load) for s in self.all_stages for load in s.host_loads)

    @property
    def all_stages(self) -> tuple[StageSpec, ...]:
        return self.fitted_stages or (self.plan.stages if self.plan else ())

    @property
    def expected(self) -> Expected:
        return self.plan.expected if self.plan else Expected()

    @property
    def server(self) -> tuple[bool, str | None]:
        """Return a key that is equal for hosts that should be built alike."""
        return self.simulated, self.facts.server_model if self.facts else None


def record_of_problem(host: str, problem: Problem, plan: Plan | None = None) -> Record:
    """Return the record of a host on which no burn began."""
    simulated = plan is not None and plan.simulation is not None
    return Record(host, "finished", simulated, plan, None, (), (problem,))
