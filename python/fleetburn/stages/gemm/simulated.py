"""Really multiplies small matrices for a simulated GPU, in simulated time."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from ...backends.device import Buffer, Timing
from ...backends.simulated.device import SimulatedDevice
from ...backends.simulated.memory import ArrayBuffer
from ...numerics import Array
from ...numerics.digest import DigestWeights
from .engine import GemmEngine, Product
from .operands import OperandPair, Shape
from .precision import Precision

_SLOTS = 12


class SimulatedGemm(GemmEngine):
    library = SimulatedDevice.library
    algorithm = "one sum for each element"

    def __init__(
        self,
        device: SimulatedDevice,
        precision: Precision,
        shape: Shape,
        pairs: int,
        slots: int,
        weights: DigestWeights,
    ) -> None:
        self._gpu, self._precision, self._shape = device.gpu, precision, shape
        self._weights = weights
        ring = ArrayBuffer(_SLOTS * shape.size**2 * precision.result_bytes)
        self.ring: Buffer = ring
        self._slots: Array = ring.data.view(precision.result).reshape(_SLOTS, shape.size, -1)
        self._pairs: dict[int, tuple[OperandPair, ArrayBuffer]] = {}
        self._queued: deque[tuple[Sequence[Product], Sequence[int]]] = deque()
        self._warm_up = False  # the first product of new operands does not count as load

    def store(self, place: int, pair: OperandPair) -> Buffer:
        whole = pair.right[np.arange(self._shape.size) % self._shape.period]
        right = ArrayBuffer(whole.nbytes)
        right.write(0, whole)
        self._pairs[place], self._warm_up = (pair, right), True
        return right

    def submit(self, products: Sequence[Product], digest_slots: Sequence[int]) -> None:
        self._queued.append((products, digest_slots))

    def collect(self) -> tuple[Timing, list[int]]:
        products, digest_slots = self._queued.popleft()
        units, self._warm_up = 0 if self._warm_up else len(products), False
        timing = self._gpu.work(units, units * self._shape.operations / 1e12)
        for product in products:
            self._multiply(product)
        return timing, [self._weights.digest(self._slots[slot]) for slot in digest_slots]

    def _multiply(self, product: Product) -> None:
        (pair, stored), shape = self._pairs[product.pair], self._shape
        rows = (np.arange(shape.size) + product.rotation) % shape.period
        right = stored.data.view(pair.right.dtype).reshape(shape.size, -1)
        # Avoid BLAS, whose order of summation depends on an element's position.
        terms = self._precision.decode(pair.left)[:, np.newaxis] * self._precision.decode(right)
        with np.errstate(all="ignore"):
            self._slots[product.slot] = terms.sum(axis=2)[rows]
        words = self._slots[product.slot].view(f"u{self._precision.result_bytes}")
        if "rounding" in self._gpu.persistent_faults and pair.tolerance:
            words[rows == 0, :: shape.period] ^= 1  # every copy of one element
        self._gpu.corrupt(words.reshape(-1))


Engine = SimulatedGemm
