"""What the rest of fleetburn asks of hardware. `gpu` has the real answers, `simulation` others."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Protocol

from .errors import FleetburnError
from .record import Health, HostFacts, Identity, Problem, ProblemKind

if TYPE_CHECKING:  # the supervisor starts its workers sooner without NumPy
    from .numerics.digest import DigestWeights
    from .numerics.precision import Array, Precision
    from .numerics.reference import OperandPair, Shape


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

    def health(self) -> Health: ...

    def new_xids(self) -> list[int] | None:
        """The Xid codes since the last call, or None if the GPU cannot tell."""


@dataclass(frozen=True)
class Machine:
    facts: HostFacts
    gpus: tuple[Sensors, ...]
    problems: tuple[Problem, ...] = ()
    clock_speed: float = 1.0
    board: str | None = None  # simulation only: the file that joins its GPUs to their sensors


@dataclass(frozen=True)
class Product:
    number: int
    slot: int  # of the ring
    pair: int  # which operand pair
    rotation: int  # of the left operand's rows


@dataclass(frozen=True)
class Batch:
    seconds: float  # that its products took, by the GPU's clock
    digests: list[int]


class GemmEngine(Protocol):
    """Multiplies operand pairs into a ring of result slots, and digests the slots."""

    slots: int
    slot_bytes: int
    free_bytes: int  # before the engine took any
    operations: float  # in one product
    library: str

    def submit(self, products: Sequence[Product], digest_slots: Sequence[int]) -> None:
        """Queue a batch, two at most. Its products and its digests run side by side."""

    def collect(self) -> Batch:
        """Wait for the oldest batch."""

    def read(self, slot: int, rows: int) -> "Array": ...

    def flip_bit(self, slot: int, bit: int) -> None:
        """Plant a fault. `bit` counts from the start of the slot."""

    def close(self) -> None: ...


class Device(Protocol):
    """One GPU as its worker sees it."""

    capability: int

    @property
    def multiprocessors(self) -> int: ...

    def gemm_shape(self, precision: "Precision") -> "Shape": ...

    def gemm(
        self,
        precision: "Precision",
        shape: "Shape",
        pairs: Sequence["OperandPair"],
        weights: "DigestWeights",
    ) -> GemmEngine: ...
