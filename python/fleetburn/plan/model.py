"""The plan: everything that a host needs to know to run a burn. Every record holds a copy."""

from dataclasses import dataclass
from typing import Literal

from .simulation import Simulation

PrecisionName = Literal["fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8"]
Operands = Literal["mixed", "exact"]


@dataclass(frozen=True)
class GemmSpec:
    duration_s: float
    precision: PrecisionName | None = None  # None: BF16, or the best that the card has
    operands: Operands = "mixed"
    kind: Literal["gemm"] = "gemm"


# Becomes a union, told apart by `kind`, with the second kind of stage.
StageSpec = GemmSpec


@dataclass(frozen=True)
class Plan:
    profile: str
    stages: tuple[StageSpec, ...]
    gpus: tuple[int, ...] | None = None  # None: all
    expect_gpus: int | None = None
    hang_timeout_s: float = 30.0
    flip_bit: int | None = None  # the GPU in whose ring one bit is flipped, to prove the check
    simulation: Simulation | None = None

    @property
    def duration_s(self) -> float:
        return sum(stage.duration_s for stage in self.stages)

    @property
    def real_duration_s(self) -> float:
        return self.duration_s / (self.simulation.speed if self.simulation else 1)
