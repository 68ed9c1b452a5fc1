"""A program's stage on a simulated GPU. The program and its checks are real, the time is not."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Protocol

from ...backends.device import Timing
from ..base import Go, Stage, Stopped, Work


class Model(Protocol):
    speed_factor: float  # of the faults that slow this stage

    def work(self, units: float, amount: float) -> Timing: ...

    def spend(self, seconds: float, loaded: bool) -> None: ...


class Rehearsal:
    def __init__(self, stage: Stage, model: Model, own_rate: bool) -> None:
        """`own_rate`: no model knows an operator's program, so what it printed counts."""
        self.workload = stage.workload
        self._stage, self._model, self._own_rate = stage, model, own_rate

    def run(self, go: Go, stopped: Stopped) -> Iterator[Work]:
        loaded_s = 0.0
        while loaded_s < go.duration_s:
            if stopped():
                return
            timing = self._model.work(1, 1.0)
            loaded_s += timing.seconds
            yield Work(timing.seconds, *(() if self._own_rate else (timing.rated_s, 1.0)))
        self._model.spend(0.0, loaded=False)
        for work in self._stage.run(replace(go, duration_s=0), stopped):
            rates = tuple(rate * self._model.speed_factor for rate in work.rates if self._own_rate)
            yield replace(work.untimed(), rates=rates)
