"""Reads one GPU's sensors in a thread of its own, so that a silent GPU holds up no other."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from ...backends.hardware import HardwareError, Sample, Sensors
from ...model.record import Health, Problem

_INTERVAL_S = 0.25
_POWER_READINGS = 5  # in an interval; the card updates its instant power about 10 times a second
_SHORTEST_REAL_INTERVAL_S = 0.02
_SAMPLES_PER_HEALTH_READING = 12

Occasion = Literal["before", "under_load", "routine", "after"]


@dataclass(frozen=True)
class TimedSample:
    at_s: float
    sample: Sample


@dataclass(frozen=True)
class HealthReading:
    at_s: float
    health: Health
    occasion: Occasion
    stage: int | None = None  # the stage that loaded the GPU throughout the reading


class Sampler:
    def __init__(self, sensors: Sensors, clock: Callable[[], float], clock_speed: float) -> None:
        self.inbox: deque[TimedSample | HealthReading] = deque()
        self.instant_power_w: deque[float] = deque()
        self.watching_power = False
        # Once a load is steady, it is time to read the link, which slows down when idle.
        self.warm = False
        self.steady_stage: int | None = None
        self.problem: Problem | None = None
        self._sensors = sensors
        self._clock = clock
        self._interval_s = max(_INTERVAL_S / clock_speed, _SHORTEST_REAL_INTERVAL_S)
        self._finishing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    def finish(self) -> None:
        self._finishing.set()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def _run(self) -> None:
        try:
            self._read()
            self._check("before", self._sensors.health)
            finishing, samples, link_read, stage = False, 0, False, None
            while not finishing:
                finishing, samples = self._pause(), samples + 1
                self._read()
                is_new_stage = self.steady_stage not in (None, stage)
                if self.warm and not link_read:
                    link_read = True
                    self._check("under_load", self._sensors.counters)
                elif is_new_stage or samples % _SAMPLES_PER_HEALTH_READING == 0:
                    stage = self.steady_stage  # even the shortest stage gets a reading
                    self._check("routine", self._sensors.counters)
            self._check("after", self._sensors.health)
        except HardwareError as error:
            self.problem = error.problem
            if error.problem.kind == "reset_required":  # the counters may tell why
                with contextlib.suppress(HardwareError):
                    self._check("after", self._sensors.health)

    def _pause(self) -> bool:
        """Wait for the next sample, and return True if it is time to finish."""
        if not self.watching_power:
            return self._finishing.wait(self._interval_s)
        for _ in range(_POWER_READINGS):
            if self._finishing.wait(self._interval_s / _POWER_READINGS):
                return True
            if (watts := self._sensors.instant_power_w()) is not None:
                self.instant_power_w.append(watts)
        return False

    def _read(self) -> None:
        sample = self._sensors.sample()
        self.inbox.append(TimedSample(self._clock(), sample))

    def _check(self, occasion: Occasion, read: Callable[[], Health]) -> None:
        stage = self.steady_stage
        health = read()
        throughout = stage if stage == self.steady_stage else None
        self.inbox.append(HealthReading(self._clock(), health, occasion, throughout))
