"""Runs the probes on a simulated GPU, with real sums and simulated time."""

import functools
import math

import numpy as np

from ...backends.device import Buffer
from ...backends.simulated.device import SimulatedDevice
from ...backends.simulated.memory import ArrayBuffer
from ...numerics import Array
from .engine import COUNTERS, Call, DriverEngine, PairEngine, Part
from .liquid import ATOMS, NEIGHBOURS, Cell, Copies, forces

_HALF_SPEED_ATOMS = 10_000
_CALL_US: dict[Call, float] = {
    "launch": 2.4,
    "launch-and-wait": 7,
    "event": 1.2,
    "event-and-wait": 5,
    "graph": 2.2,
    "graph-and-wait": 15,
}
_CALLS: Array = np.array([1.0] * 98 + [2.0] * 2)  # a few take longer


class SimulatedPairs(PairEngine):
    """Computes only one cell, whatever the size of the system."""

    def __init__(self, device: SimulatedDevice, cell: Cell, copies: Copies) -> None:
        self._gpu, self._count = device.gpu, ATOMS * math.prod(copies)
        self.atoms: Buffer = ArrayBuffer(cell.atoms.nbytes)
        self.sums: Buffer = ArrayBuffer(cell.atoms.nbytes)
        self.atoms.write(0, cell.atoms)

    def run(self, launches: int) -> float:
        pairs = launches * (self._count + _HALF_SPEED_ATOMS) * NEIGHBOURS
        timing = self._gpu.work(1, pairs / 1e9)
        bits = _force_bits(self.atoms.read(0, self.atoms.size).tobytes()).copy()
        if "rounding" in self._gpu.persistent_faults:
            bits[0] ^= 1
        sums = bits * np.uint32(launches)
        self._gpu.corrupt(sums)
        self.sums.write(0, sums)
        return timing.rated_s


@functools.cache
def _force_bits(atoms: bytes) -> Array:
    with np.errstate(all="ignore"):
        exact, _ = forces(np.frombuffer(atoms, np.float32).reshape(ATOMS, -1))
        return exact.astype(np.float32).view(np.uint32).ravel()


class SimulatedDriver(DriverEngine):
    """A `slow` fault makes each call take longer, and reduces overlap."""

    def __init__(self, device: SimulatedDevice) -> None:
        self._gpu, self._counters = device.gpu, ArrayBuffer(4 * COUNTERS)
        self.counters: Buffer = self._counters
        self.kernels = 0

    def call_seconds(self, call: Call) -> Array:
        seconds: Array = _CALLS * _CALL_US[call] / 1e6 * self._cost(len(_CALLS))
        return seconds

    def cpu_seconds_per_launch(self) -> float:
        return 2.5e-6 * self._cost(1000)

    def cpu_share_while_asleep(self) -> float:
        return 0.01 * self._cost(1)

    def cpu_work_seconds(self, beside_launches: bool) -> float:
        return 0.01 * self._cost(1000) if beside_launches else 0.0098

    def seconds_together(self, *parts: Part) -> float:
        for source, target in (part for part in parts if isinstance(part, tuple)):
            target.write(0, source.read(0, source.size))
        hidden = min(1.0, 0.98 / self._cost(parts.count("kernel")))
        return 0.003 * (len(parts) - hidden * (len(parts) - 1))

    def _cost(self, kernels: int) -> float:
        """Count the kernels as run, and return a factor on their time: near 1 on a healthy GPU."""
        cost = self._gpu.work(1, 1).rated_s
        words = self._counters.data.view(np.uint32)
        words += (2 * np.arange(COUNTERS, dtype=np.uint32) + 1) * np.uint32(kernels)
        self.kernels += kernels
        self._gpu.corrupt(words)
        return cost


Pairs, Driver = SimulatedPairs, SimulatedDriver
