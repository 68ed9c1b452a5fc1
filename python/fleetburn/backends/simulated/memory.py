"""Simulates GPU memory with small arrays, which are really filled, copied and checked."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from ...numerics import Array
from ..device import Copy, Sweep, SweepTally, Timing
from .gpu import SimulatedGpu

_EXAMPLES = 4
_STEPS_PER_UNIT = 5  # sweeps and copies
_HALF_SPEED_BYTES = 2**17  # a copy of this size runs at half the link's speed


class ArrayBuffer:
    def __init__(self, size: int, slowness: float = 1) -> None:
        self.slowness = slowness  # multiplies the time of copies to and from it
        self.data = np.zeros(size, np.uint8)
        self.address: int = self.data.ctypes.data
        self.size = size

    def read(self, offset: int, size: int) -> Array:
        return self.data[offset : offset + size].copy()

    def write(self, offset: int, data: Array) -> None:
        self.data[offset : offset + data.nbytes] = np.frombuffer(data.tobytes(), np.uint8)

    def prefix(self, size: int) -> "ArrayBuffer":
        return self  # one small array stands for a buffer of any size


class SimulatedPatterns:
    max_sweeps = 256

    def __init__(self, gpu: SimulatedGpu) -> None:
        self._gpu = gpu
        self._queued: deque[Sequence[Sweep | Copy]] = deque()

    def submit(self, steps: Sequence[Sweep | Copy]) -> None:
        self._queued.append(steps)

    def collect(self) -> tuple[Timing, list[SweepTally]]:
        steps, tallies = self._queued.popleft(), []
        amount = sum(step.size * _slowness(step) for step in steps if step.rated) / 1e9
        timing = self._gpu.work(len(steps) / _STEPS_PER_UNIT, amount)
        for step in steps:
            if isinstance(step, Sweep):
                tallies.append(self._sweep(step))
            else:
                for source, target in step.routes:
                    target.write(0, source.read(0, source.size))
        return timing, tallies

    def _sweep(self, sweep: Sweep) -> SweepTally:
        found = sweep.buffer.read(0, sweep.size).view(np.uint64)
        expected = sweep.pattern.words(np.arange(len(found)))
        if sweep.action != "check":
            sweep.buffer.write(0, expected if sweep.action == "fill" else ~expected)
        if sweep.action == "fill":
            return SweepTally(len(found), 0, 0, 0, 0, ())
        self._gpu.corrupt(found)
        differences = found ^ expected
        places = np.flatnonzero(differences).tolist()
        return SweepTally(
            visited=len(found),
            wrong=len(places),
            bits=int(np.bitwise_or.reduce(differences)),
            first=min(places, default=0),
            last=max(places, default=0),
            examples=tuple((place, int(differences[place])) for place in places[:_EXAMPLES]),
        )


def _slowness(step: Sweep | Copy) -> float:
    if isinstance(step, Sweep) or not step.piece:
        return 1
    memory = max(end.slowness for end in step.routes[0] if isinstance(end, ArrayBuffer))
    return memory + _HALF_SPEED_BYTES / step.piece
