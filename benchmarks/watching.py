"""Reads a GPU's power and clock while a benchmark runs."""

import statistics
import threading
import time

from fleetburn.backends.hardware import Sensors


class Watch:
    def __init__(self, sensors: Sensors) -> None:
        self.readings: list[tuple[float, float, float]] = []  # time, instant watts, MHz
        self._sensors, self._over = sensors, threading.Event()

    def __enter__(self) -> "Watch":
        threading.Thread(target=self._read, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()

    def _read(self) -> None:
        while not self._over.wait(0.05):
            watts, clock = self._sensors.instant_power_w(), self._sensors.sample().sm_clock_mhz
            self.readings.append((time.perf_counter(), watts or 0, clock or 0))

    def between(self, start: float, end: float) -> str:
        inside = [reading for reading in self.readings if start <= reading[0] <= end] or [(0, 0, 0)]
        _, watts, clocks = zip(*inside, strict=True)
        return (
            f"{statistics.fmean(watts):4.0f} W ({min(watts):.0f} to {max(watts):.0f}) "
            f"{statistics.fmean(clocks):5.0f} MHz"
        )
