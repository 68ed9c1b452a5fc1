"""Checks the 32-bit sums to which every launch has added."""

import numpy as np

from ...backends.device import Buffer
from ...numerics import Array
from ...numerics.comparison import compare_words
from ..base import MAX_EXAMINED, Work
from ..context import FaultTarget, StageContext
from .engine import COUNTERS, DriverEngine

_COUNTER_STEPS = 2 * np.arange(COUNTERS, dtype=np.uint32) + 1  # must match count.cu


def driver_engine(context: StageContext) -> DriverEngine:
    engine: DriverEngine = context.engines(__package__).Driver(context.device)
    return engine


class SumChecker:
    def __init__(self, context: StageContext, name: str) -> None:
        self._injector, self._name = context.injector, name
        self._checked = self._wrong = 0

    def check(self, sums: Buffer, steps: Array, launches: int) -> Work:
        """Check that the buffer holds copies of `steps`, each multiplied by `launches`."""
        if self._injector:
            self._injector.result(FaultTarget(sums, 0, sums.size, 4))
        expected = steps.ravel() * np.uint32(launches % 2**32)
        found = sums.read(0, sums.size).view(np.uint32).reshape(-1, len(expected))
        self._checked += 1
        if (found == expected).all():
            return Work(produced=1, checked=1)
        self._wrong += 1
        if self._wrong > MAX_EXAMINED:
            return Work(produced=1, checked=1, wrong=1)
        mismatch = compare_words(expected, found, self._checked - 1, self._name, sums.address)
        return Work(produced=1, checked=1, wrong=1, mismatches=(mismatch,))


class Counters:
    """Checks that each kernel that was launched has run exactly once."""

    def __init__(self, engine: DriverEngine, context: StageContext) -> None:
        self._engine, self._checker = engine, SumChecker(context, "launch-count")

    def check(self) -> Work:
        engine = self._engine
        work = self._checker.check(engine.counters, _COUNTER_STEPS, engine.kernels)
        if work.wrong:  # repair the counters, so that one fault counts once
            engine.counters.write(0, _COUNTER_STEPS * np.uint32(engine.kernels % 2**32))
        return work
