"""What the probes ask of a GPU. `nvidia` and `simulated` each have `Pairs` and `Driver`."""

from typing import Literal, Protocol

from ...backends.device import Buffer
from ...numerics import Array

# Each wait spins. One that sleeps takes 20 us or 50, as the CPU that gets the interrupt idles.
Call = Literal["launch", "launch-and-wait", "event", "event-and-wait", "graph", "graph-and-wait"]
Part = Literal["kernel", "cpu"] | tuple[Buffer, Buffer]  # or a copy's source and target
COUNTERS = 64


class PairEngine(Protocol):
    """One system of atoms."""

    atoms: Buffer
    sums: Buffer  # over a run's launches: of the bits of each atom's force and energy

    def run(self, launches: int) -> float:
        """Waits for them, and returns their seconds by the GPU's clock."""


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
