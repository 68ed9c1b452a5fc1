"""Repeats a probe's measurements in rounds, so that a disturbance spoils one repeat of each."""

import contextlib
import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ...backends.device import Device
from ...model.record import TIME_FAMILIES, Family, Measure, Workload
from ..base import Go, Stopped, Work

_MIN_REPEATS = 5  # even in the shortest stage
_MAX_REPEATS = 2000  # only the latest are kept


@dataclass(frozen=True)
class Quantity:
    name: str
    family: Family
    unit: str
    size: int | None = None
    size_unit: str = ""


@dataclass(frozen=True)
class ProbeResult:
    checks: Work
    values: Mapping[Quantity, float] = field(default_factory=dict)


Round = Generator[ProbeResult, None, None]


class ProbeStage:
    def __init__(
        self,
        workload: Workload,
        one_round: Callable[[], Round],
        device: Device,
        on_one_core: bool = True,  # False if all of a host's GPUs run the probe at once
    ) -> None:
        self.workload, self._round, self._device = workload, one_round, device
        self._on_one_core = on_one_core

    def run(self, go: Go, stopped: Stopped) -> Iterator[Work]:
        repeats: dict[Quantity, deque[float]] = defaultdict(lambda: deque(maxlen=_MAX_REPEATS))
        clock, done_s = self._device.clock(go.at), 0.0
        last = clock.now()
        with self._device.cores.on("near") if self._on_one_core else contextlib.nullcontext():
            for number in itertools.count():
                with contextlib.closing(self._round()) as measurements:
                    for measurement in measurements:
                        for quantity, value in measurement.values.items() if number else ():
                            repeats[quantity].append(value)  # the first round only warms up
                        seconds = clock.now() - last
                        last, done_s = last + seconds, done_s + seconds
                        yield replace(measurement.checks.untimed(), seconds=seconds)
                        if stopped():
                            return
                if number >= _MIN_REPEATS and done_s >= go.duration_s:
                    break
        yield Work(measures=tuple(itertools.starmap(_measure, repeats.items())))


def _measure(quantity: Quantity, values: Sequence[float]) -> Measure:
    low, median, high = np.percentile(values, (16, 50, 84))
    best = low if quantity.family in TIME_FAMILIES else high
    median, spread, best = (float(f"{each:.5g}") for each in (median, (high - low) / 2, best))
    return Measure(
        **vars(quantity), median=median, spread=spread, repeats=len(values), best_sixth=best
    )
