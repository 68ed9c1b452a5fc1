"""What the supervisor asks of hardware. `gpu` has the real answers, `simulation` others."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from ..errors import FleetburnError
from ..model.record import Health, HostFacts, Identity, Problem, ProblemKind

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
    event_counters_s: dict[int, float] = field(default_factory=dict)  # by bit; only ever grow
    xids: tuple[int, ...] | None = None  # since the last sample
    utilisation_percent: float | None = None  # of the last second or less, with a kernel running


class Sensors(Protocol):
    """One GPU as the supervisor sees it. Any call may raise HardwareError, if it is lost."""

    @property
    def identity(self) -> Identity: ...

    def sample(self) -> Sample: ...

    def instant_power_w(self) -> float | None:
        """A sample's power may be the mean of a second."""

    def health(self) -> Health: ...

    def counters(self) -> Health:
        """The same without the readings that are slow, for use under load."""

    def free_bytes(self) -> int | None: ...


class KernelLines(Protocol):
    """The kernel's log, from the moment at which this was opened. No call blocks."""

    @property
    def overrun(self) -> bool:
        """Whether the kernel has overwritten lines before they were read."""

    def earlier(self) -> Iterator[str]: ...

    def new(self) -> Iterator[str]:
        """A caller may stop short, and gets the rest from the next call."""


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


def process_label(name: str | None, pid: int) -> str:
    return f"{name or 'a process'} (PID {pid})"


def pid_in(label: str) -> int:
    """0 if it has none."""
    found = re.search(r"\(PID (\d+)\)$", label)
    return int(found[1]) if found else 0


def refuse_unless_ready(health: Health) -> None:
    if health.mig:
        raise HardwareError("mig", "it is in MIG mode, and was left alone")
    if health.processes:
        raise HardwareError("busy", f"it is in use by {', '.join(health.processes)}")
    if health.fabric_ready == 0:  # CUDA would wait for it, and then fail with error 802
        raise HardwareError(
            "driver",
            "Fabric Manager has not brought up its NVSwitch fabric; "
            "start nvidia-fabricmanager, at the driver's exact version",
        )
