"""What the supervisor asks of hardware. `gpu` has the real answers, `simulation` others."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from .errors import FleetburnError
from .record import Health, HostFacts, Identity, Problem, ProblemKind

NO_GPU = Problem("no_gpu", "the driver lists no GPU")


class HardwareError(FleetburnError):
    """The GPU or its software cannot go on. Becomes a problem in the record."""

    def __init__(self, kind: ProblemKind, detail: str) -> None:
        super().__init__(detail)
        self.problem = Problem(kind, detail)


@dataclass(frozen=True)
class Sample:
    """The sensors at one moment. None is a reading that the card does not give."""

    core_c: float | None = None
    memory_c: float | None = None
    power_w: float | None = None
    sm_clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    event_bits: int | None = None
    event_counters_s: Mapping[int, float] = field(default_factory=dict)  # by bit; only ever grow


class Sensors(Protocol):
    """One GPU as the supervisor sees it. Any call may raise HardwareError, if it is lost."""

    @property
    def identity(self) -> Identity: ...

    def sample(self) -> Sample: ...

    def instant_power_w(self) -> float | None:
        """A sample's power may be the mean of a second."""

    def health(self) -> Health: ...

    def free_bytes(self) -> int | None: ...

    def new_xids(self) -> list[int] | None:
        """The Xid codes since the last call, or None if the GPU cannot tell."""


@dataclass(frozen=True)
class Machine:
    facts: HostFacts
    gpus: tuple[Sensors, ...]
    problems: tuple[Problem, ...] = ()
    clock_speed: float = 1.0
    board: str | None = None  # simulation only: the file that joins its GPUs to their sensors
    cuda_order: Callable[[], Sequence[str]] = tuple  # of UUIDs, where it may differ from NVML's

    def absence(self, index: int | None = None) -> HardwareError:
        """Why `gpus` lacks that GPU, or has none at all."""
        problem = next((each for each in self.problems if index in (None, each.gpu)), NO_GPU)
        return HardwareError(problem.kind, problem.detail)


def refuse_if_occupied(health: Health) -> None:
    if health.mig:
        raise HardwareError("mig", "it is in MIG mode, and was left alone")
    if health.processes:
        raise HardwareError("busy", f"it is in use by {', '.join(health.processes)}")
