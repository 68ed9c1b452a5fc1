"""What a stage is given besides its spec."""

from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from ..engines import Buffer, Device
from ..plan.fit import stage_name
from ..plan.model import StageSpec
from ..record import Workload


@dataclass(frozen=True)
class Target:
    """Part of a buffer. A mismatch in it gives offsets from the start of the buffer."""

    buffer: Buffer
    offset: int
    size: int
    word_bytes: int
    multiprocessor: int | None = None  # that wrote it, where the stage can tell


class Saboteur(Protocol):
    """Plants faults, to prove the checks. The stage does not know whether it did."""

    def operand(self, target: Target) -> None:
        """It is stored, and not yet used."""

    def result(self, target: Target) -> None:
        """It is written, and not yet checked."""


@dataclass(frozen=True)
class Setting:
    device: Device
    seed: int = 0  # the same on every host, so that all are timed on the same numbers and can vote
    peer: int | None = None
    pulse_phase: float = 0.0
    saboteur: Saboteur | None = None
    scratch: Path | None = None  # for an application; the host's workers share it

    def workload(
        self,
        spec: StageSpec,
        settings: str,
        unit: str,
        library: str = "",
        covered_bytes: int = 0,
        standard: bool = True,
    ) -> Workload:
        device = self.device
        return Workload(
            name=stage_name(spec, device.capability),
            settings=settings,
            unit=unit,
            library=library or device.library,
            covered_bytes=covered_bytes,
            free_bytes=device.free_bytes,
            multiprocessors=device.multiprocessors,
            standard=standard,
            peer=self.peer,
        )
