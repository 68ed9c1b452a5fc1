"""A simulated GPU as its worker sees it: real arithmetic on small matrices, in modelled time."""

import math
import os
import random
import threading
import time
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..hardware import Batch, GemmEngine, HardwareError, Product
from ..numerics.digest import DigestWeights
from ..numerics.precision import Array, Precision
from ..numerics.reference import OperandPair, Shape
from ..plan.model import Plan
from ..plan.simulation import Corrupt, Crash, Hang, Lost, Simulation, Slow
from .board import gpu_state
from .models import MODELS

_SHAPE = Shape(size=32, inner=64, period=7)
_SLOTS = 12
_FAULT_AT = 0.4  # of the plan's duration
_CRASH_STATUS = 70


class SimulatedDevice:
    def __init__(
        self, plan: Plan, simulation: Simulation, host: str, index: int, board: Path
    ) -> None:
        self.model = MODELS[simulation.models[index]]
        self.capability = self.model.capability
        self.multiprocessors = self.model.multiprocessors
        self.faults = simulation.faults_of(index)
        self.state = gpu_state(board, index)
        self.random = random.Random(f"{simulation.seed}/{host}/{index}/work")
        self.speed = simulation.speed
        # Few enough products to leave the CPU idle at any speed, and enough to judge each stage.
        shortest_s = min(stage.duration_s for stage in plan.stages)
        self.product_s = min(max(0.2, 0.02 * self.speed), shortest_s / 50)
        self._quality = self.random.gauss(1, 0.003)
        self._fault_at_s: float | None = _FAULT_AT * plan.duration_s

    def gemm_shape(self, precision: Precision) -> Shape:
        return _SHAPE

    def gemm(
        self,
        precision: Precision,
        shape: Shape,
        pairs: Sequence[OperandPair],
        weights: DigestWeights,
    ) -> GemmEngine:
        return SimulatedGemm(self, precision, pairs, weights)

    def speed_factor(self, *stage_names: str) -> float:
        slow = (f for f in self.faults if isinstance(f, Slow) and f.stage in (None, *stage_names))
        return self._quality * math.prod(fault.factor for fault in slow)

    def corrupts(self, how: str) -> bool:
        return any(isinstance(fault, Corrupt) and fault.how == how for fault in self.faults)

    def reaches_fault_time(self) -> bool:
        """True once, part of the way through. A GPU that is to hang, crash or vanish does so."""
        if self._fault_at_s is None or self.state.loaded_s < self._fault_at_s:
            return False
        self._fault_at_s = None
        for fault in self.faults:
            if isinstance(fault, Hang):
                threading.Event().wait()
            if isinstance(fault, Crash):
                os._exit(_CRASH_STATUS)
            if isinstance(fault, Lost):
                self.state.lost = True
                raise HardwareError("crash", "unspecified launch failure")
        return True


class SimulatedGemm:
    slots = _SLOTS
    library = "NumPy (simulated)"

    def __init__(
        self,
        device: SimulatedDevice,
        precision: Precision,
        pairs: Sequence[OperandPair],
        weights: DigestWeights,
    ) -> None:
        self._device = device
        self._weights = weights
        self._pairs = [(precision.decode(p.left), precision.decode(p.right)) for p in pairs]
        self._ring: Array = np.zeros((_SLOTS, _SHAPE.size, _SHAPE.size), precision.result)
        self._queued: deque[tuple[Sequence[Product], Sequence[int]]] = deque()
        self._trials_left = len(pairs)  # the stage's preparation is no part of the load
        self._free_at = 0.0
        self.slot_bytes: int = self._ring[0].nbytes
        self.free_bytes: int = self._ring.nbytes
        factor = device.speed_factor("gemm", f"gemm-{precision.name}")
        self.operations = device.model.tflops(precision.name) * 1e12 * factor * device.product_s

    def submit(self, products: Sequence[Product], digest_slots: Sequence[int]) -> None:
        self._queued.append((products, digest_slots))

    def collect(self) -> Batch:
        device = self._device
        products, digest_slots = self._queued.popleft()
        for product in products:
            self._multiply(product)
        digests = [self._weights.digest(self._ring[slot]) for slot in digest_slots]
        seconds = len(products) * device.product_s * device.random.gauss(1, 0.01)
        if self._trials_left:
            self._trials_left -= 1
        elif products:
            self._take(seconds)
            if device.reaches_fault_time():
                self._corrupt_once(products[-1].slot)
        return Batch(seconds, digests)

    def read(self, slot: int, rows: int) -> Array:
        return self._ring[slot, :rows].copy()

    def flip_bit(self, slot: int, bit: int) -> None:
        self._ring[slot].reshape(-1).view(np.uint8)[bit // 8] ^= 1 << bit % 8

    def close(self) -> None:
        self._device.state.loaded = False

    def _multiply(self, product: Product) -> None:
        left, right = self._pairs[product.pair]
        rows = np.arange(_SHAPE.size)
        left = left[(rows + product.rotation) % _SHAPE.period]
        # Not BLAS, whose order of summation depends on an element's position.
        terms = left[:, np.newaxis] * right[rows % _SHAPE.period]
        self._ring[product.slot] = terms.sum(axis=2)
        if self._device.corrupts("always"):
            self.flip_bit(product.slot, 0)

    def _corrupt_once(self, slot: int) -> None:
        random, ring = self._device.random, self._ring
        if self._device.corrupts("bit"):
            self.flip_bit(slot, random.randrange(8 * self.slot_bytes))
        if self._device.corrupts("nan"):
            # All bits set is a NaN in either floating-point format.
            element = random.randrange(_SHAPE.size), random.randrange(_SHAPE.size)
            ring[slot].view(f"i{ring.itemsize}")[element] = -1

    def _take(self, seconds: float) -> None:
        state, now = self._device.state, time.monotonic()
        self._free_at = (self._free_at or now) + seconds / self._device.speed
        state.loaded = True
        time.sleep(max(0.0, self._free_at - now))
        state.loaded_s += seconds
