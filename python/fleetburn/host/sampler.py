"""Reads one GPU's sensors in a thread of its own, since a sick GPU can block a call for ever."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

from ..hardware import HardwareError, Sample, Sensors
from ..record import Health, Problem

_INTERVAL_S = 0.25
_POWER_READINGS = 5  # in an interval; the card updates its instant power about 10 times a second
_SHORTEST_REAL_INTERVAL_S = 0.02


@dataclass(frozen=True)
class Reading:
    at_s: float
    sample: Sample
    xids: list[int] | None


class Sampler:
    def __init__(self, sensors: Sensors, clock: Callable[[], float], clock_speed: float) -> None:
        self.inbox: deque[Reading] = deque()
        self.instant_power_w: deque[float] = deque()
        self.watching_power = False
        self.under_load: Health | None = None
        self.after: Health | None = None
        self.problem: Problem | None = None
        self._sensors = sensors
        self._clock = clock
        self._interval_s = max(_INTERVAL_S / clock_speed, _SHORTEST_REAL_INTERVAL_S)
        self._warm = False
        self._finishing = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def start(self) -> None:
        """Takes the first sample before it returns, so counters have a value before any load."""
        self._read()
        self._thread.start()

    def note_warm(self) -> None:
        """The load is steady: time to read the PCIe link, which slows down when idle."""
        self._warm = True

    def finish(self) -> None:
        self._finishing.set()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def _run(self) -> None:
        try:
            finishing = False
            while not finishing:
                finishing = self._pause()
                self._read()
                if self._warm and self.under_load is None:
                    self.under_load = self._sensors.health()
            self.after = self._sensors.health()
        except HardwareError as error:
            self.problem = error.problem

    def _pause(self) -> bool:
        """Returns whether it is time to finish."""
        if not self.watching_power:
            return self._finishing.wait(self._interval_s)
        for _ in range(_POWER_READINGS):
            if self._finishing.wait(self._interval_s / _POWER_READINGS):
                return True
            if (watts := self._sensors.instant_power_w()) is not None:
                self.instant_power_w.append(watts)
        return False

    def _read(self) -> None:
        xids = self._sensors.new_xids()
        self.inbox.append(Reading(self._clock(), self._sensors.sample(), xids))
