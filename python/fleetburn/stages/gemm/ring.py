"""Writes matrix products into a ring buffer over the GPU's memory, and checks each bit for bit."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...backends.device import Timing
from ...model.record import Ballot, Mismatch
from ...numerics import Array
from ...numerics.comparison import compare
from ...numerics.digest import DigestWeights
from ..base import MAX_EXAMINED, Work
from ..context import FaultTarget, StageContext
from .engine import GemmEngine, Product
from .operands import OperandPair
from .precision import Precision
from .reference import Reference
from .sizing import RingPlan, computed_shape

_EXACT_EVERY = 16  # one product in this many has exact operands
_MAX_BALLOTS = 16  # per stage; later operands are still checked against the CPU


@dataclass
class _Expected:
    kind: str
    reference: Reference
    ballot: Ballot | None
    confirmed: int = 0


_Unchecked = tuple[Product, _Expected]


class ProductRing:
    def __init__(
        self, precision: Precision, plan: RingPlan, pairs: int, context: StageContext
    ) -> None:
        self._precision, self._injector = precision, context.injector
        self.shape = shape = computed_shape(plan.shape, context.device)
        self._weights = DigestWeights(shape.size, shape.size * precision.result_bytes // 4)
        self.engine: GemmEngine = context.engines(__package__).Engine(
            context.device, precision, shape, pairs, plan.slots, self._weights
        )
        self._slot_bytes = shape.size**2 * precision.result_bytes
        self.slots = self.engine.ring.size // self._slot_bytes
        self.max_units = max(1, self.slots // 8)
        self._expected: list[_Expected] = []
        self._unchecked: deque[_Unchecked] = deque()
        self._queued: deque[tuple[list[Product], list[_Unchecked]]] = deque()
        self._submitted = self._examined = self._loads = 0

    def load(self, pairs: Sequence[OperandPair]) -> Iterator[Work]:
        """Switch to new operands, with the exact pair first. No batch may be queued."""
        self._loads += 1
        self._expected = []
        for place, pair in enumerate(pairs):
            right = self.engine.store(place, pair)
            if self._injector and pair is pairs[-1]:
                self._injector.operand(FaultTarget(right, 0, right.size, pair.right.itemsize))
            # The first product fixes the rounding. It may load the kernel, so it is not timed.
            warm_up = replace(self.product(self._submitted), pair=place, rotation=0)
            self._submit([warm_up])
            work = self.collect().untimed()
            sample = self._read(warm_up.slot, self.shape.sample_rows)
            reference = Reference(pair, self._precision, self._weights, sample)
            ballot = Ballot(
                f"{self.engine.algorithm}, operands {pair.checksum:08x}",
                f"{reference.digests[0]:016x}",
            )
            votes = pair is pairs[-1] and self._loads <= _MAX_BALLOTS
            self._expected.append(_Expected(pair.kind, reference, ballot if votes else None))
            self._unchecked.append((warm_up, self._expected[-1]))
            yield work

    def product(self, number: int) -> Product:
        """Return the operands and the slot of the product with that number.

        Each slot differs from its neighbours and from its own previous content, so a misdirected or
        lost write shows as a mismatch.
        """
        lap, slot = divmod(number, self.slots)
        turn = slot + lap
        pair = 0 if turn % _EXACT_EVERY == 0 else len(self._expected) - 1
        return Product(number, slot, pair, turn % self.shape.period)

    def submit(self, units: int) -> None:
        products = [self.product(self._submitted + n) for n in range(units)]
        self._submit(products)
        self._unchecked += ((product, self._expected[product.pair]) for product in products)

    def collect(self) -> Work:
        products, due = self._queued.popleft()
        timing, digests = self.engine.collect()
        if self._injector:
            for product in products:
                offset, word_bytes = product.slot * self._slot_bytes, self._precision.result_bytes
                self._injector.result(
                    FaultTarget(self.engine.ring, offset, self._slot_bytes, word_bytes)
                )
        return self._verify(due, digests, len(products), timing)

    def drain(self) -> Work:
        """Check all remaining products. No batch may be queued."""
        self._queue([], len(self._unchecked))
        return self.collect().untimed()

    def _submit(self, products: list[Product]) -> None:
        # Check a slot as late as possible, when it has long left the cache for DRAM. It must still
        # be intact two batches later, when its digest arrives and it may have to be examined.
        max_unchecked = self.slots - 2 * self.max_units
        self._submitted += len(products)
        self._queue(products, len(self._unchecked) + len(products) - max_unchecked)

    def _queue(self, products: list[Product], checks: int) -> None:
        due = [self._unchecked.popleft() for _ in range(checks)]
        self.engine.submit(products, [product.slot for product, _ in due])
        self._queued.append((products, due))

    def _verify(
        self, due: list[_Unchecked], digests: list[int], produced: int, timing: Timing
    ) -> Work:
        wrong, ballots = [], []
        for (product, expected), digest in zip(due, digests, strict=True):
            if digest != expected.reference.digests[product.rotation]:
                wrong.append((product, expected))
                continue
            expected.confirmed += 1
            if expected.confirmed == 2 and expected.ballot:
                ballots.append(expected.ballot)
        return Work(
            timing.seconds,
            timing.rated_s,
            amount=produced * self.shape.operations / 1e12,
            produced=produced,
            checked=len(due),
            wrong=len(wrong),
            mismatches=tuple(map(self._examine, wrong[: MAX_EXAMINED - self._examined])),
            ballots=tuple(ballots),
        )

    def _examine(self, wrong: _Unchecked) -> Mismatch:
        self._examined += 1
        (product, expected), size = wrong, self.shape.size
        return compare(
            expected.reference.whole(size, product.rotation),
            self._read(product.slot, size),
            product.number,
            expected.kind,
            self.engine.ring.address,
            product.slot * self._slot_bytes,
        )

    def _read(self, slot: int, rows: int) -> Array:
        size = self._slot_bytes // self.shape.size * rows
        data = self.engine.ring.read(slot * self._slot_bytes, size)
        return data.view(self._precision.result).reshape(rows, -1)
