"""The plan: everything that a host needs to know to run a burn. Every record holds a copy."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from .simulation import Simulation

PrecisionName = Literal["fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8"]
Operands = Literal["mixed", "exact", "uniform"]
ComputeWork = Literal["fma", "fma64", "integer", "special", "shared"]
Access = Literal["sequential", "strided", "random"]
Direction = Literal["to-gpu", "from-gpu", "both", "peer"]
Probe = Literal["pairs", "launch", "cpu", "overlap", "copies"]
Code = Literal["gms", "lmr", "lmc", "gru", "gst", "dcg", "nst", "rfl", "spt", "lgt"]


@dataclass(frozen=True)
class MemoryAmount:
    share: float = 1.0  # of what is free
    size_bytes: int | None = None  # instead of the share

    def __str__(self) -> str:
        if self.size_bytes is None:
            return f"{100 * self.share:g}% of free memory"
        return f"{self.size_bytes / 2**20:.0f} MiB"


_ALL_FREE = MemoryAmount()


@dataclass(frozen=True)
class GemmSpec:
    duration_s: float
    precision: PrecisionName | None = None  # None: BF16, or the best that the card has
    operands: Operands = "mixed"
    size: int | None = None  # of a product; None: the tuned one, or less if memory is short
    memory: MemoryAmount = _ALL_FREE
    required: bool = False  # refuse a card that lacks the precision, rather than skip the stage
    kind: Literal["gemm"] = "gemm"


@dataclass(frozen=True)
class ComputeSpec:
    duration_s: float
    work: ComputeWork
    kind: Literal["compute"] = "compute"


@dataclass(frozen=True)
class MemorySpec:
    duration_s: float
    access: Access
    memory: MemoryAmount = _ALL_FREE
    kind: Literal["memory"] = "memory"


@dataclass(frozen=True)
class LinkSpec:
    duration_s: float  # the host's GPUs share it, one after another
    direction: Direction
    hop: int = 1  # a GPU's peer is this many places further on among the GPUs of the run
    kind: Literal["links"] = "links"


@dataclass(frozen=True)
class PulseSpec:
    duration_s: float
    frequencies: tuple[float, ...] = (50.0, 10.0, 4.0, 1.0)  # in Hz
    memory: MemoryAmount = _ALL_FREE
    kind: Literal["pulse"] = "pulse"


@dataclass(frozen=True)
class ProbeSpec:
    duration_s: float  # but for `pairs`, the host's GPUs share it, one after another
    of: Probe
    kind: Literal["probe"] = "probe"


@dataclass(frozen=True)
class ApplicationSpec:
    duration_s: float
    code: Code
    scale: int | None = None  # of a generated input: its atoms or its edges
    file: str | None = None  # on the host: the operator's input instead
    noisy: bool | None = None  # whether its rate gets the wider limits; None: as usual for it
    kind: Literal["application"] = "application"


@dataclass(frozen=True)
class ProgramSpec:
    """The operator's own. The patterns are regular expressions, for each line of its output."""

    duration_s: float
    name: str
    command: tuple[str, ...]
    rate: str
    unit: str
    expect: str | None = None  # a run without it is no pass
    fail_on: str | None = None  # a wrong result
    timeout_s: float = 600.0  # of one run
    noisy: bool = False
    kind: Literal["program"] = "program"


# Each has one rate at most. A profile's entry may stand for several.
StageSpec = (
    GemmSpec
    | ComputeSpec
    | MemorySpec
    | LinkSpec
    | PulseSpec
    | ProbeSpec
    | ApplicationSpec
    | ProgramSpec
)


def total_seconds(stages: Iterable[StageSpec]) -> float:
    return sum(stage.duration_s for stage in stages)


@dataclass(frozen=True)
class Expected:
    """What the operator declared of every GPU in the run."""

    model: str | None = None
    vbios: str | None = None
    driver: str | None = None
    ecc: bool | None = None
    power_limit: float | None = None  # in watts
    pcie_width: int | None = None
    pcie_generation: int | None = None
    nvlinks: int | None = None


@dataclass(frozen=True)
class Programs:
    """Where the host has what the applications need."""

    gromacs: str | None = None  # None: gmx, on the PATH
    lammps: str | None = None  # None: lmp
    lammps_inputs: str | None = None  # a folder with LAMMPS's bench/ and examples/
    pytorch: str | None = None  # an interpreter; None: the worker's own


@dataclass(frozen=True)
class Plan:
    profile: str
    stages: tuple[StageSpec, ...]
    gpus: tuple[int, ...] | None = None  # None: all
    expect_gpus: int | None = None
    hang_timeout_s: float = 30.0
    flip_bit: int | None = None  # the GPU in whose results one bit is flipped, to prove the check
    simulation: Simulation | None = None
    nvml_lib_path: str | None = None
    pulse_phase: float | None = None  # a share of each period; None: from the host's name
    expected: Expected = Expected()
    stop_temperature_c: float | None = None  # of the core; the card's shutdown limit always holds
    programs: Programs = Programs()

    @property
    def duration_s(self) -> float:
        return total_seconds(self.stages)

    @property
    def real_duration_s(self) -> float:
        return self.duration_s / (self.simulation.speed if self.simulation else 1)
