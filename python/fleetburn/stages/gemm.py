"""Matrix products into a ring over the GPU's memory, each one checked bit for bit."""

from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from ..hardware import Device, HardwareError, Product
from ..numerics.digest import DigestWeights
from ..numerics.precision import PRECISIONS, Precision, best_precision
from ..numerics.reference import OperandKind, Reference, make_operands
from ..plan.model import GemmSpec
from ..record import Mismatch, Workload
from .base import Work

_BATCH_S = 0.2  # long enough to keep the CPU idle, short enough to stop promptly
_EXACT_EVERY = 16
_MAX_EXAMINED = 3  # comparing elements starves the GPU, so later wrong products are only counted


class GemmStage:
    def __init__(self, spec: GemmSpec, device: Device) -> None:
        precision = _choose_precision(spec, device.capability)
        kinds: list[OperandKind] = ["exact", "normal"] if spec.operands == "mixed" else ["exact"]
        self._duration_s = spec.duration_s
        self._shape = shape = device.gemm_shape(precision)
        weights = DigestWeights(shape.size, shape.size * np.dtype(precision.result).itemsize // 4)
        with ThreadPoolExecutor() as threads:
            pairs = list(threads.map(lambda kind: make_operands(kind, precision, shape), kinds))
        self.engine = engine = device.gemm(precision, shape, pairs, weights)
        self.workload = Workload(
            name=f"gemm-{precision.name}",
            settings=f"{shape.size}x{shape.size}x{shape.inner}, {spec.operands} operands",
            unit=precision.unit,
            library=engine.library,
            covered_bytes=engine.slots * engine.slot_bytes,
            free_bytes=engine.free_bytes,
            multiprocessors=device.multiprocessors,
        )

        # One product of each pair settles the references. The last also times a product.
        self._trials = [Product(n, engine.slots - 1 - n, n, 0) for n in range(len(pairs))]
        self._references = []
        for pair, trial in zip(pairs, self._trials, strict=True):
            engine.submit([trial], [])
            self._product_s = engine.collect().seconds
            sample = engine.read(trial.slot, shape.sample_rows)
            self._references.append(Reference(pair, precision, weights, sample))
        self._examined = 0
        self._fault_wanted = False
        self._trial_checks = self._check_now(self._trials)

    def product(self, index: int) -> Product:
        """What the load computes, and where it goes.

        A slot differs from its neighbours and from its own last content, so a write that goes
        astray or never happens is a mismatch.
        """
        lap, slot = divmod(index, self.engine.slots)
        turn = slot + lap
        pair = 0 if turn % _EXACT_EVERY == 0 else len(self._trials) - 1
        return Product(len(self._trials) + index, slot, pair, turn % self._shape.period)

    def run(self, stopped: Callable[[], bool]) -> Iterator[Work]:
        engine = self.engine
        batch_size = max(1, min(engine.slots // 8, round(_BATCH_S / self._product_s)))
        # A slot is checked as late as can be, when it has long left the cache for DRAM, yet early
        # enough that it is still there to examine when its digest arrives, two batches later.
        max_unchecked = engine.slots - 2 * batch_size
        unchecked: deque[Product] = deque()
        in_flight: deque[tuple[list[Product], list[Product]]] = deque()
        submitted, loaded_s = 0, 0.0

        yield self._trial_checks
        while True:
            while len(in_flight) < 2 and loaded_s < self._duration_s and not stopped():
                products = [self.product(submitted + n) for n in range(batch_size)]
                submitted += batch_size
                unchecked.extend(products)
                due = [unchecked.popleft() for _ in range(len(unchecked) - max_unchecked)]
                engine.submit(products, [product.slot for product in due])
                in_flight.append((products, due))
            if not in_flight:
                break
            products, due = in_flight.popleft()
            batch = engine.collect()
            loaded_s += batch.seconds
            if self._fault_wanted:
                self._fault_wanted = False
                engine.flip_bit(products[-1].slot, engine.slot_bytes * 8 // 3 // 64 * 64)
            amount = len(products) * engine.operations / 1e12
            yield self._verify(due, batch.digests, amount, batch.seconds)
        yield self._check_now(list(unchecked))

    def plant_fault(self) -> None:
        self._fault_wanted = True

    def close(self) -> None:
        self.engine.close()

    def _check_now(self, products: list[Product]) -> Work:
        self.engine.submit([], [product.slot for product in products])
        return self._verify(products, self.engine.collect().digests, 0.0, 0.0)

    def _verify(
        self, products: list[Product], digests: list[int], amount: float, seconds: float
    ) -> Work:
        wrong = [
            product
            for product, digest in zip(products, digests, strict=True)
            if digest != self._references[product.pair].digests[product.rotation]
        ]
        mismatches = tuple(map(self._examine, wrong[: _MAX_EXAMINED - self._examined]))
        return Work(amount, seconds, len(products), len(wrong), mismatches)

    def _examine(self, product: Product) -> Mismatch:
        self._examined += 1
        found = self.engine.read(product.slot, self._shape.size)
        reference = self._references[product.pair]
        return reference.compare(found, product.rotation, product.number, product.slot)


def _choose_precision(spec: GemmSpec, capability: int) -> Precision:
    if spec.precision is None:
        return best_precision(capability)
    precision = PRECISIONS[spec.precision]
    if capability < precision.capability:
        raise HardwareError(
            "not_run",
            f"{precision.name} needs compute capability {precision.capability / 10} and this GPU "
            f"has {capability / 10}; choose another precision",
        )
    return precision
