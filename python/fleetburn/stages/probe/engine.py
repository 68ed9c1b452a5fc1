"""Defines what the probes need from a GPU. `nvidia` and `simulated` have `Pairs` and `Driver`."""

from typing import Literal, Protocol

from ...backends.device import Buffer
from ...numerics import Array

# Every wait spins. A sleeping wait takes 20 or 50 us, depending on the CPU's idle state.
Call = Literal["launch", "launch-and-wait", "event", "event-and-wait", "graph", "graph-and-wait"]
Part = Literal["kernel", "cpu"] | tuple[Buffer, Buffer]  # the tuple is a copy's source and target
COUNTERS = 64


class PairEngine(Protocol):
    """Computes the forces in one system of atoms."""

    atoms: Buffer
    sums: Buffer  # the bits of each atom's force and energy, summed over a run's launches

    def run(self, launches: int) -> float:
        """Launch the kernel that many times, and return their seconds by the GPU's clock."""


class DriverEngine(Protocol):
    """Times the driver by the CPU's clock. Each method waits for its work."""

    counters: Buffer  # each kernel adds to these
    kernels: int  # how many it has launched

    def call_seconds(self, call: Call) -> Array:
        """Make the call many times, and return each one's seconds without Python's overhead."""

    def cpu_seconds_per_launch(self) -> float: ...

    def cpu_share_while_asleep(self) -> float:
        """Return the share of a core that a wait on a blocking event uses."""

    def cpu_work_seconds(self, beside_launches: bool) -> float:
        """Return the mean time that a fixed piece of work takes on each of the other cores."""

    def seconds_together(self, *parts: Part) -> float:
        """Start the parts in this order, and return the time until all have finished."""
