"""Keeps a GPU's queue full for a given time, with little overrun."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Protocol

from .base import Stopped, Work

_BATCH_S = 0.2  # long enough to keep the CPU idle, short enough to stop promptly
_MIN_BATCHES = 8  # so that a short stage has a warm-up and a measurement


class Load(Protocol):
    """A load does its work in units that take equal time."""

    max_units: int  # per batch

    def submit(self, units: int) -> None: ...

    def collect(self) -> Work: ...


class Pacer:
    """Paces one load. It keeps no reference to it, so a stage's memory is freed when it ends."""

    def __init__(self) -> None:
        self._unit_s = math.inf  # until one has been timed

    def run(self, load: Load, duration_s: float, stopped: Stopped) -> Iterator[Work]:
        """Keep one batch queued behind the running one, so that a busy CPU leaves no gap."""
        batch_s = min(_BATCH_S, duration_s / _MIN_BATCHES)
        queued: deque[int] = deque()
        done_s = 0.0
        while True:
            while len(queued) < 2 and not stopped():
                left_s = duration_s - done_s - sum(units * self._unit_s for units in queued)
                if left_s <= 0:
                    break
                units = math.ceil(min(batch_s, left_s) / self._unit_s)
                queued.append(max(1, min(units, load.max_units)))
                load.submit(queued[-1])
            if not queued:
                return
            work = load.collect()
            self._unit_s = work.seconds / queued.popleft() or self._unit_s
            done_s += work.seconds
            yield work
