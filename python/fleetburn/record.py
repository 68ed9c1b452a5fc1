"""The record of one host's burn: facts only, no verdict.

Released records must open for ever. Give a new field a default; any other change needs a new
FORMAT and a migration in `parse_record`. None always means "not read", never zero.
"""

from dataclasses import dataclass
from typing import Literal

from . import __version__, codec
from .errors import FormatError
from .plan.model import Plan, StageSpec

FORMAT = 1
MAX_RECORD_BYTES = 32 * 2**20

ProblemKind = Literal[
    "no_gpu",  # none on the bus
    "not_in_driver",  # on the bus, but NVML or CUDA does not have it
    "lost",  # vanished
    "hidden",  # by CUDA_VISIBLE_DEVICES
    "busy",
    "mig",
    "driver",  # the driver, CUDA or a Python package does not work
    "hang",
    "crash",
    "reset_required",
    "too_hot",  # the load was stopped short of the shutdown temperature
    "not_run",
    "unreachable",
    "host_lost",
    "bad_record",
]


@dataclass(frozen=True)
class Problem:
    """Something that kept the plan from being carried out, on one GPU or on the whole host."""

    kind: ProblemKind
    detail: str
    gpu: int | None = None
    peer: int | None = None  # the GPU that it was copying to


@dataclass(frozen=True)
class Stats:
    count: int
    mean: float
    minimum: float
    maximum: float
    deviation: float


@dataclass(frozen=True)
class Trace:
    """A quantity over time. `values[i]` covers step `first_step + i` of the run."""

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


@dataclass(frozen=True)
class Health:
    """Counters and states at one moment."""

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


@dataclass(frozen=True)
class ClockEvent:
    """Time under load with one bit of NVML's clock event mask set."""

    bit: int
    seconds: float
    lasting_s: float  # the part of it that was more than a flicker in a single sample


@dataclass(frozen=True)
class Telemetry:
    samples: int
    core_c: Trace | None
    memory_c: Trace | None
    power_w: Trace | None
    sm_clock_mhz: Trace | None
    memory_clock_mhz: Trace | None
    clock_events: tuple[ClockEvent, ...] | None


@dataclass(frozen=True)
class XidEvent:
    code: int
    first_at_s: float
    count: int


EventKind = Literal["xid", "sxid", "aer", "lost", "init_failed", "nvlink", "driver"]


@dataclass(frozen=True)
class KernelEvent:
    """What the kernel log said, with its repeats."""

    kind: EventKind
    code: int | None
    address: str | None  # "0000:3b:00", and ".0" where the line gives the function
    fatal: bool | None = None  # where the line says which; an AER error is fatal if uncorrected
    count: int = 1
    first_at_s: float | None = None  # into the run
    last_at_s: float | None = None
    lines: tuple[str, ...] = ()  # the first few and the last, as they were written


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
    """One wrong result, compared element by element."""

    result: int  # its number in the stage
    operands: str  # their kind, or the pattern's name
    elements: int  # 0: the check itself gave a wrong answer
    nans: int
    bits: tuple[int, ...]  # that differ in any element
    examples: tuple[WrongElement, ...]  # a few, by their offset
    first_offset: int | None = None
    last_offset: int | None = None
    multiprocessors: tuple[int, ...] = ()  # that were wrong, where the stage can tell


@dataclass(frozen=True)
class Ballot:
    """The bits of a result that a GPU computed alike at least twice. Like GPUs must agree."""

    question: str  # the algorithm and the operands
    digest: str


@dataclass(frozen=True)
class Workload:
    """What a stage became on one GPU."""

    name: str  # such as "gemm-bf16"
    settings: str  # rates are compared only where name and settings are equal
    unit: str  # empty for a stage that has no rate
    library: str
    covered_bytes: int
    free_bytes: int
    multiprocessors: int
    standard: bool = True  # whether a model's known figure holds for these settings
    peer: int | None = None  # the GPU that it copies to

    @property
    def is_copy(self) -> bool:
        return self.name.startswith("links")

    @property
    def over_nvlink(self) -> bool:
        return self.settings.startswith("NVLink")


@dataclass(frozen=True)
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
    skipped: str | None = None  # why the GPU could not run it

    @property
    def best_rate(self) -> float | None:
        """Noise only ever slows a measurement, so the better of two counts."""
        measured = (self.rate.stats if self.rate else None, self.second_rate)
        return max((stats.mean for stats in measured if stats), default=None)


@dataclass(frozen=True)
class GpuRecord:
    identity: Identity
    before: Health
    under_load: Health | None
    after: Health | None
    telemetry: Telemetry
    xids: tuple[XidEvent, ...] | None
    stages: tuple[StageResult, ...]  # in the order of `Record.stages`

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
    fitted_stages: tuple[StageSpec, ...] | None = None  # what the plan's became on these GPUs

    @property
    def stages(self) -> tuple[StageSpec, ...]:
        return self.fitted_stages or (self.plan.stages if self.plan else ())


def record_of_problem(host: str, problem: Problem, plan: Plan | None = None) -> Record:
    """The record of a host on which no burn began."""
    simulated = plan is not None and plan.simulation is not None
    return Record(host, "finished", simulated, plan, None, (), (problem,))


def parse_record(text: str | bytes) -> Record:
    if len(text) > MAX_RECORD_BYTES:
        raise FormatError(f"larger than the limit of {MAX_RECORD_BYTES // 2**20} MiB")
    data = codec.parse_json(text)
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is not int:
        raise FormatError("not a fleetburn record")
    if version != FORMAT:
        raise FormatError(f"format {version} is unknown to fleetburn {__version__}; upgrade it")
    return codec.from_data(Record, data)
