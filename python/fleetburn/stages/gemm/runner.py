"""Runs a steady load of matrix products, and changes their operands from time to time."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from ...model.record import Mismatch
from ..base import Go, Stage, Stopped, Work
from ..budget import memory_budget
from ..context import InjectedFault, StageContext, StageFactory
from ..pacing import Pacer
from .definition import GemmSpec, Operands
from .operands import OperandKind, OperandPair, Shape, make_operands
from .precision import PRECISIONS
from .ring import ProductRing
from .sizing import RingPlan, computed_shape, plan_ring

_KINDS: dict[Operands, tuple[OperandKind, ...]] = {
    "mixed": ("exact", "normal"),
    "exact": ("exact",),
    "uniform": ("exact", "uniform"),
}
# A stage is divided into about 16 periods, each with new operands. A change idles the GPU briefly.
_PERIODS, _SHORTEST_PERIOD_S, _LONGEST_PERIOD_S = 16, 10, 60


class GemmFactory(StageFactory[GemmSpec]):
    def __init__(self, spec: GemmSpec, context: StageContext, inner: int | None = None) -> None:
        super().__init__(spec, context)
        self.precision = PRECISIONS[spec.precision_on(context.device.capability)]
        self.kinds = _KINDS[spec.operands]
        # With a short inner size, small products would be timed by how fast the CPU launches them.
        self._inner = inner or max(spec.size or 0, self.precision.inner)
        self._first: list[OperandPair] = []

    def memory_bytes(self) -> int:
        self.ring_plan()
        return memory_budget(self.spec.memory, self.context.device)

    def ring_plan(self) -> RingPlan:
        spec, device = self.spec, self.context.device
        return plan_ring(
            self.precision, spec.size, self._inner, len(self.kinds), spec.memory, device
        )

    def precompute(self) -> None:
        self._first = self.operands(0)

    def operands(self, number: int) -> list[OperandPair]:
        # Only the inner size matters here. The outer one is unknown until CUDA has started.
        shape = computed_shape(Shape(0, self._inner), self.context.device)
        seed = (self.context.seed, number)
        with ThreadPoolExecutor() as threads:
            pairs = threads.map(lambda k: make_operands(k, self.precision, shape, seed), self.kinds)
            return list(pairs)

    def loaded_ring(self, context: StageContext) -> tuple[ProductRing, Work]:
        ring = ProductRing(self.precision, self.ring_plan(), len(self.kinds), context)
        return ring, sum(ring.load(self._first), Work())

    def stage(self, context: StageContext) -> Stage:
        return GemmStage(self, context)

    def matches_operand_fault(self, stage: Any, fault: InjectedFault, mismatch: Mismatch) -> bool:
        # The last element of the right operand reaches only a product's last column.
        return {each.column for each in mismatch.examples} == {stage.ring.shape.size - 1}


class GemmStage:
    def __init__(self, factory: GemmFactory, context: StageContext) -> None:
        spec, plan = factory.spec, factory.ring_plan()
        self._factory = factory
        self.ring, self._warm_up = factory.loaded_ring(context)
        self._pacer = Pacer()
        self._changes = 0
        self.workload = context.workload(
            spec,
            f"{plan.shape}, {spec.operands} operands",
            self.ring.engine.library,
            covered_bytes=plan.slots * plan.slot_bytes,
            standard=plan.tuned,
        )

    def run(self, go: Go, stopped: Stopped) -> Iterator[Work]:
        yield self._warm_up
        self._warm_up = Work()
        period_s = min(max(go.duration_s / _PERIODS, _SHORTEST_PERIOD_S), _LONGEST_PERIOD_S)
        periods = max(1, int(go.duration_s / period_s + 1e-6))
        loaded_s = 0.0
        with ThreadPoolExecutor(1) as background:
            for left in range(periods, 0, -1):
                if left > 1:
                    self._changes += 1
                    coming = background.submit(self._factory.operands, self._changes)
                for work in self._pacer.run(self.ring, (go.duration_s - loaded_s) / left, stopped):
                    loaded_s += work.seconds
                    yield work
                if left == 1 or loaded_s >= go.duration_s or stopped():
                    break
                yield from self.ring.load(coming.result())
        yield self.ring.drain()


Factory = GemmFactory
