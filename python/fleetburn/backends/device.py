"""What all stages ask of a GPU. A stage that needs more defines an engine in its own folder.

An engine queues batches of work, two at most, and `collect` waits for the oldest. It judges
nothing: the stages hold what it returns against what the CPU expects.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from ..errors import FleetburnError
from ..model.memory_amount import Access
from ..model.stage import StageSpec
from ..numerics import Array
from ..numerics.patterns import Pattern


class CannotRunError(FleetburnError):
    """A stage is beyond this GPU, as only the attempt could show."""


class Buffer(Protocol):
    """Memory that a GPU can reach. Reading and writing wait for no engine."""

    address: int
    size: int

    def read(self, offset: int, size: int) -> Array:
        """As bytes."""

    def write(self, offset: int, data: Array) -> None: ...

    def start(self, size: int) -> "Buffer":
        """Its first bytes, as a buffer."""


@dataclass(frozen=True)
class Timing:
    """By the GPU's clock."""

    seconds: float
    rated_s: float  # the part of it that the stage's rate is about


@dataclass(frozen=True)
class Sweep:
    """One pass over a buffer. To invert is to check, and write the complement."""

    action: Literal["fill", "check", "invert"]
    buffer: Buffer
    pattern: Pattern
    access: Access = "sequential"
    descending: bool = False
    rated: bool = False

    @property
    def size(self) -> int:
        return self.buffer.size


@dataclass(frozen=True)
class Copy:
    """Of whole buffers. Two routes run at once."""

    routes: tuple[tuple[Buffer, Buffer], ...]  # source and target
    rated: bool = False
    piece: int | None = None  # the bytes that one call copies; None: all

    @property
    def size(self) -> int:
        return sum(source.size for source, _ in self.routes)


@dataclass(frozen=True)
class Tally:
    """What a sweep found. Places are numbers of 64-bit words."""

    visited: int
    wrong: int
    bits: int
    first: int
    last: int
    examples: tuple[tuple[int, int], ...]  # a place, and the bits that differ there


class PatternEngine(Protocol):
    max_sweeps: int  # in a batch

    def submit(self, steps: Sequence[Sweep | Copy]) -> None: ...

    def collect(self) -> tuple[Timing, list[Tally]]:
        """A tally for each sweep."""


@dataclass(frozen=True)
class FarEnd:
    """Memory at the other end of a link."""

    buffers: tuple[Buffer, ...]
    route: str  # copies on equal routes should be equally fast


Node = Literal["near", "far"]  # of NUMA, as seen from the GPU
Busy = Literal["all", "core-0"]  # but never the probe's own


class Cores(Protocol):
    description: str
    nodes: tuple[Node, ...]
    can_be_busy: tuple[Busy, ...]

    def on(self, node: Node) -> AbstractContextManager[None]:
        """Keeps this thread on one core."""

    def busy(self, which: Busy) -> AbstractContextManager[None]: ...


class Clock(Protocol):
    def now(self) -> float:
        """Unix time, but it never jumps."""

    def idle_until(self, moment: float) -> None: ...


class Device(Protocol):
    """One GPU as its worker sees it. What a stage takes is its own until the next one begins."""

    capability: int
    is_simulated: bool

    @property
    def library(self) -> str:
        """What compiles and launches its kernels."""

    @property
    def cores(self) -> Cores: ...

    @property
    def multiprocessors(self) -> int: ...

    @property
    def has_fast_fp64(self) -> bool: ...

    @property
    def free_bytes(self) -> int:
        """Before the worker took any."""

    @property
    def usable_bytes(self) -> int: ...

    def reserve(self, size: int) -> None:
        """Take the memory that all stages will use in turn. Taking it costs a quarter second."""

    def begin(self, spec: StageSpec, peer: int | None) -> None: ...

    def warm(self, spec: StageSpec) -> None:
        """Compile what a later stage needs. For any thread."""

    def buffer(self, size: int) -> Buffer: ...

    def host_buffer(self, size: int, pinned: bool) -> Buffer:
        """On the NUMA node that this thread runs on."""

    def far_end(self, peer: int | None, size: int, count: int) -> FarEnd:
        """On another GPU, or else pinned in the host's memory."""

    def patterns(self) -> PatternEngine: ...

    def clock(self, started_at: float) -> Clock: ...
