"""What the stages ask of a GPU. `gpu` has the real answers, `simulation` others.

An engine queues batches of work, two at most, and `collect` waits for the oldest. It judges
nothing: the stages hold what it returns against what the CPU expects.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Literal, Protocol

from .errors import FleetburnError
from .numerics.digest import DigestWeights
from .numerics.graphs import Graph
from .numerics.liquid import Cell, Copies
from .numerics.operands import OperandPair, Shape
from .numerics.patterns import Pattern
from .numerics.precision import Array, Precision
from .plan.model import Access, ComputeWork, StageSpec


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
class Product:
    number: int
    slot: int  # of the ring
    pair: int  # which operand pair
    rotation: int  # of the left operand's rows


class GemmEngine(Protocol):
    """Multiplies operand pairs into a ring of result slots, and digests the slots."""

    ring: Buffer
    library: str
    algorithm: str

    def store(self, place: int, pair: OperandPair) -> Buffer:
        """Only while nothing is queued. Returns the right operand."""

    def submit(self, products: Sequence[Product], digest_slots: Sequence[int]) -> None:
        """The products and the digests run side by side."""

    def collect(self) -> tuple[Timing, list[int]]: ...


@dataclass(frozen=True)
class ComputeShape:
    threads: int  # in a block
    steps: int  # in a round


@dataclass(frozen=True)
class ComputeBatch:
    timing: Timing
    results: Buffer  # two 32-bit words for each thread of each block
    multiprocessors: list[int]  # that ran each block


class ComputeEngine(Protocol):
    """Runs one block on each SM."""

    seeds: Buffer

    def submit(self, turn: int, rounds: int) -> None: ...

    def collect(self) -> ComputeBatch: ...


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


class PairEngine(Protocol):
    """One system of atoms."""

    atoms: Buffer
    sums: Buffer  # over a run's launches: of the bits of each atom's force and energy

    def run(self, launches: int) -> float:
        """Waits for them, and returns their seconds by the GPU's clock."""


@dataclass(frozen=True)
class SearchDigests:
    seconds: float  # that they took, by the GPU's clock
    graph: int
    results: list[int]


class SearchEngine(Protocol):
    """Searches one graph breadth first. Each method waits for its work."""

    graph: Buffer
    results: Sequence[Buffer]  # a 32-bit depth for each vertex

    def search(self, sources: Sequence[int]) -> Timing:
        """From each, into the result at its position."""

    def digests(self, results: int) -> SearchDigests:
        """Of the graph, and of the first results."""


# Each wait spins. One that sleeps takes 20 us or 50, as the CPU that gets the interrupt idles.
Call = Literal["launch", "launch-and-wait", "event", "event-and-wait", "graph", "graph-and-wait"]
Part = Literal["kernel", "cpu"] | tuple[Buffer, Buffer]  # or a copy's source and target
COUNTERS = 64


class DriverEngine(Protocol):
    """Times the driver by the CPU's clock. Each method waits for its work."""

    counters: Buffer  # to which each kernel adds
    kernels: int  # that it has asked for

    def call_seconds(self, call: Call) -> Array:
        """Of each of many, without Python's share."""

    def cpu_seconds_a_launch(self) -> float: ...

    def cpu_share_while_asleep(self) -> float:
        """Of one core, while it waits for a kernel on a blocking event."""

    def cpu_work_seconds(self, beside_launches: bool) -> float:
        """Of the same work on each other core."""

    def seconds_together(self, *parts: Part) -> float:
        """They are started in this order."""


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

    def gemm_shape(self, planned: Shape) -> Shape:
        """A simulated GPU computes smaller ones."""

    def gemm(
        self, precision: Precision, shape: Shape, pairs: int, slots: int, weights: DigestWeights
    ) -> GemmEngine: ...

    def compute_shape(self, work: ComputeWork) -> ComputeShape: ...

    def compute(self, work: ComputeWork) -> ComputeEngine: ...

    def patterns(self) -> PatternEngine: ...

    def pairs(self, cell: Cell, copies: Copies) -> PairEngine: ...

    def graph_edges(self, planned: int) -> int:
        """A simulated GPU searches smaller graphs."""

    def search(self, graph: Graph, results: int) -> SearchEngine: ...

    def driver(self) -> DriverEngine: ...

    def clock(self, started_at: float) -> Clock: ...
