"""Summarises a stream of numbers, in memory that does not grow with its length."""

import math
from dataclasses import dataclass
from typing import Literal

from ...model.record import Stats, Trace

MAX_POINTS = 300
Kept = Literal["low", "mean", "high"]  # the value of each `Step` that a trace keeps


class RunningStats:
    def __init__(self) -> None:
        self._count = 0
        self._weight = self._mean = self._squares = 0.0
        self._minimum, self._maximum = math.inf, -math.inf

    def add(self, value: float, weight: float = 1.0) -> None:
        self._count += 1
        self._weight += weight
        distance = value - self._mean
        self._mean += distance * weight / self._weight
        self._squares += weight * distance * (value - self._mean)
        self._minimum, self._maximum = min(self._minimum, value), max(self._maximum, value)

    def result(self) -> Stats | None:
        if not self._count:
            return None
        deviation = math.sqrt(max(0.0, self._squares) / self._weight)
        figures = (self._mean, self._minimum, self._maximum, deviation)
        return Stats(self._count, *(round(figure, 4) for figure in figures))


@dataclass(frozen=True)
class Step:
    count: int
    total: float
    low: float
    high: float

    @property
    def mean(self) -> float:
        return self.total / self.count


class Series:
    """Keeps values by time, in steps whose width doubles whenever there would be too many."""

    def __init__(self, keep: Kept) -> None:
        self._keep = keep
        self._step_s = 1.0
        self._steps: dict[int, Step] = {}

    def add(self, at_s: float, value: float) -> None:
        while at_s >= MAX_POINTS * self._step_s:
            self._step_s *= 2
            finer, self._steps = self._steps, {}
            for position, step in finer.items():
                self._merge(position // 2, step)
        self._merge(int(at_s / self._step_s), Step(1, value, value, value))

    def trace(self, stats: Stats | None) -> Trace | None:
        if stats is None:
            return None
        first = min(self._steps)
        steps = (self._steps.get(position) for position in range(first, max(self._steps) + 1))
        values = (None if step is None else round(getattr(step, self._keep), 2) for step in steps)
        return Trace(stats, self._step_s, tuple(values), first)

    def _merge(self, position: int, new: Step) -> None:
        old = self._steps.get(position)
        if old:
            new = Step(
                old.count + new.count,
                old.total + new.total,
                min(old.low, new.low),
                max(old.high, new.high),
            )
        self._steps[position] = new
