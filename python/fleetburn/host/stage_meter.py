"""Adds up one stage's work on one GPU. It lives in the supervisor, so a crash loses none of it."""

import statistics
from collections import deque

from ..hardware import Sample
from ..record import Mismatch, StageResult, Workload
from ..stages.base import Work
from .series import RunningStats, Series, mean

_WARM_UP_S = 5.0
_WARM_UP_SHARE = 0.2  # of a shorter stage
_WINDOW_S = 1.0  # minimum, maximum and deviation are of windows this long
_SUSTAINED_WINDOWS = 10


class StageMeter:
    def __init__(self, workload: Workload, duration_s: float) -> None:
        self.workload = workload
        self.loaded_s = 0.0
        self.checked = self.wrong = 0
        self.latest_rate: float | None = None
        self._duration_s = duration_s
        self._ended = False
        self._mismatches: list[Mismatch] = []
        self._window: list[Work] = []
        self._recent: deque[float] = deque(maxlen=_SUSTAINED_WINDOWS)
        self._worst: float | None = None
        self._rates, self._power, self._clock = RunningStats(), RunningStats(), RunningStats()
        self._series = Series(mean)

    @property
    def warm(self) -> bool:
        return self.loaded_s >= min(_WARM_UP_S, _WARM_UP_SHARE * self._duration_s)

    def add_work(self, work: Work, at_s: float) -> None:
        self.checked += work.checked
        self.wrong += work.wrong
        self._mismatches += work.mismatches
        if work.seconds > 0:
            self._series.add(at_s, _rate([work]))
            if self.warm:
                self._add_to_window(work)
            else:
                self.latest_rate = _rate([work])
            self.loaded_s += work.seconds

    def add_sample(self, sample: Sample) -> None:
        if self.warm and self.loaded_s < self._duration_s:
            for stats, value in ((self._power, sample.power_w), (self._clock, sample.sm_clock_mhz)):
                if value is not None:
                    stats.add(value)

    def end(self) -> None:
        """The stage has checked its last result."""
        self._ended = True
        if self._window and self._rates.result() is None:
            self._close_window()

    def result(self) -> StageResult:
        return StageResult(
            workload=self.workload,
            finished=self._ended and self.loaded_s >= self._duration_s,
            loaded_s=self.loaded_s,
            checked=self.checked,
            wrong=self.wrong,
            mismatches=tuple(self._mismatches),
            rate=self._series.trace(self._rates.result()),
            worst_sustained_rate=None if self._worst is None else round(self._worst, 4),
            power_w=self._power.result(),
            sm_clock_mhz=self._clock.result(),
        )

    def _add_to_window(self, work: Work) -> None:
        self._window.append(work)
        if _seconds(self._window) >= _WINDOW_S:
            self._close_window()

    def _close_window(self) -> None:
        self.latest_rate = _rate(self._window)
        self._rates.add(self.latest_rate, weight=_seconds(self._window))
        self._window = []
        self._recent.append(self.latest_rate)
        if len(self._recent) == _SUSTAINED_WINDOWS:
            # The median, so that one pause of a virtual machine does not fail a day's burn.
            sustained = statistics.median(self._recent)
            self._worst = sustained if self._worst is None else min(self._worst, sustained)


def _seconds(works: list[Work]) -> float:
    return sum(work.seconds for work in works)


def _rate(works: list[Work]) -> float:
    return sum(work.amount for work in works) / _seconds(works)
