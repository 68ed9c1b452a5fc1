"""Defines what a stage is given besides its spec, and the factory that builds it."""

import importlib
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Protocol, TypeVar

from ..backends.device import Buffer, Device
from ..model.record import Mismatch, Workload
from ..model.stage import StageSpec
from .base import Stage

Spec = TypeVar("Spec", bound=StageSpec)


@dataclass(frozen=True)
class FaultTarget:
    """Names the part of a buffer in which a fault may be injected."""

    buffer: Buffer
    offset: int
    size: int
    word_bytes: int
    multiprocessor: int | None = None  # the SM that wrote it, if the stage knows


@dataclass(frozen=True)
class InjectedFault:
    first_offset: int  # from the start of the buffer, as in a mismatch
    last_offset: int
    words: int
    bits: tuple[int, ...]
    multiprocessor: int | None

    def is_described_by(self, mismatch: Mismatch) -> bool:
        owners = () if self.multiprocessor is None else (self.multiprocessor,)
        return (
            (mismatch.first_offset, mismatch.last_offset) == (self.first_offset, self.last_offset)
            and (mismatch.elements, mismatch.bits) == (self.words, self.bits)
            and mismatch.multiprocessors == owners
        )


class FaultInjector(Protocol):
    """Injects faults to prove that the checks work. The stage is not told whether it did."""

    def operand(self, target: FaultTarget) -> None:
        """Receive an operand that is stored on the GPU, but not yet used."""

    def result(self, target: FaultTarget) -> None:
        """Receive a result that is written, but not yet checked."""


@dataclass(frozen=True)
class StageContext:
    device: Device
    seed: int = 0  # equal on all hosts, so that their rates and digests can be compared
    peer: int | None = None
    pulse_phase: float = 0.0
    injector: FaultInjector | None = None
    scratch: Path | None = None  # a folder for applications, shared by the host's workers

    def engines(self, package: str) -> ModuleType:
        """Import the module `nvidia` or `simulated` of a stage's package, to suit the device."""
        backend = "simulated" if self.device.is_simulated else "nvidia"
        return importlib.import_module(f"{package}.{backend}")

    def workload(
        self,
        spec: StageSpec,
        settings: str,
        library: str = "",
        covered_bytes: int = 0,
        standard: bool = True,
    ) -> Workload:
        device = self.device
        return Workload(
            name=spec.stage_name(device.capability),
            settings=settings,
            unit=spec.rate_unit,
            library=library or device.library,
            covered_bytes=covered_bytes,
            free_bytes=device.free_bytes,
            multiprocessors=device.multiprocessors,
            standard=standard,
            peer=self.peer,
        )


class StageFactory(Generic[Spec]):
    """Builds a stage in steps, so that the CPU's part can overlap with the previous stage."""

    def __init__(self, spec: Spec, context: StageContext) -> None:
        self.spec, self.context = spec, context

    def memory_bytes(self) -> int:
        """Return the GPU memory that the stage needs. Raises UsageError if it does not fit."""
        return 2**20

    def precompute(self) -> None:
        """Do the CPU's part of the preparation. Any thread may call this."""
        self.context.device.compile_kernels(self.spec)

    def stage(self, context: StageContext) -> Stage:
        """Do the GPU's part. This context may differ from the first in its peer and injector."""
        raise NotImplementedError

    def matches_operand_fault(self, stage: Any, fault: InjectedFault, mismatch: Mismatch) -> bool:
        """Return True if the mismatch is what the selftest's fault in an operand should cause."""
        return fault.is_described_by(mismatch)


def factory_for(spec: StageSpec, context: StageContext) -> StageFactory[Any]:
    factory: StageFactory[Any] = spec.runner().Factory(spec, context)
    return factory
