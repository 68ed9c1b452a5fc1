"""Adds up one stage's work on one GPU. It lives in the supervisor, so a crash loses none of it."""

import statistics
from collections import deque
from dataclasses import replace

from ...backends.hardware import Sample
from ...model.record import Incident, Measure, Remeasurement, StageResult, Stats, Workload
from ...stages.base import Work
from .series import RunningStats, Series

_WARM_UP_S = 5.0
_WARM_UP_SHARE = 0.2  # of a shorter stage
_WINDOW_S = 1.0  # minimum, maximum and deviation are of windows this long
_SUSTAINED_WINDOWS = 10
_ROUNDING = 1 - 1e-9  # the worker adds the same seconds in another order


class _Measurement:
    def __init__(self, duration_s: float, began_at_s: float = 0.0) -> None:
        self.duration_s, self.began_at_s = duration_s, began_at_s
        self.measures: tuple[Measure, ...] = ()
        self.loaded_s = 0.0
        self.ended = False
        self.is_advancing = False  # its latest work was timed
        self.latest_rate: float | None = None
        self.worst: float | None = None
        self.rates = RunningStats()
        self._warm_up, self._window = Work(), Work()
        self._recent: deque[float] = deque(maxlen=_SUSTAINED_WINDOWS)

    @property
    def warm(self) -> bool:
        return self.loaded_s >= min(_WARM_UP_S, _WARM_UP_SHARE * self.duration_s)

    @property
    def finished(self) -> bool:
        return self.ended and self.loaded_s >= self.duration_s * _ROUNDING

    def add(self, work: Work) -> None:
        for rate in work.rates:
            self._add_rate(rate, 1)
        if work.rated_s and (not self.warm or self.latest_rate is None):
            self.latest_rate = work.amount / work.rated_s
        if self.warm:
            self._window += work
        else:
            self._warm_up += work
        self.loaded_s += work.seconds
        self.measures += work.measures
        self.is_advancing = work.seconds > 0
        if self._window.seconds >= _WINDOW_S:
            self._close_window()

    def end(self) -> None:
        self.ended = True
        if self.rates.result() is None and not self._window.rated_s:
            self._window = self._warm_up  # the stage was over with its first batch
        if self.rates.result() is None or self._window.seconds >= _WINDOW_S / 2:
            self._close_window()

    def _close_window(self) -> None:
        window, self._window = self._window, Work()
        if window.rated_s:
            self._add_rate(window.amount / window.rated_s, window.seconds)

    def _add_rate(self, rate: float, weight: float) -> None:
        """Add the rate of one window, or of one run of a program."""
        self.latest_rate = rate
        self.rates.add(rate, weight=weight)
        self._recent.append(rate)
        if len(self._recent) == _SUSTAINED_WINDOWS:
            # The median, so that one pause of a virtual machine does not fail a day's burn.
            sustained = statistics.median(self._recent)
            self.worst = sustained if self.worst is None else min(self.worst, sustained)


class StageMeter:
    def __init__(
        self,
        workload: Workload,
        skipped: str | None = None,
        application: bool = False,
        unsupported: bool = False,
    ) -> None:
        self.workload, self.skipped, self._unsupported = workload, skipped, unsupported
        self.total = Work()
        self.incident: Incident | None = None
        self._application, self._utilisation = application, RunningStats()
        self._measurements: list[_Measurement] = []
        self._power, self._clock, self._instant_power = (RunningStats() for _ in range(3))
        self._series = Series("mean")
        self._began_at_s: float | None = None
        self._first_wrong_at_s: float | None = None

    @property
    def warm(self) -> bool:
        return self._measurements[-1].warm

    @property
    def latest_rate(self) -> float | None:
        return self._measurements[-1].latest_rate if self._measurements else None

    @property
    def share_done(self) -> float:
        if not self._measurements:
            return float(bool(self.skipped))
        return min(1.0, self._measurements[0].loaded_s / self._measurements[0].duration_s)

    def begin(self, duration_s: float, at_s: float = 0.0) -> None:
        """Begin a measurement. A stage that is repeated has several."""
        if not self._measurements:
            self._began_at_s = round(at_s, 2)
        self._measurements.append(_Measurement(duration_s, round(at_s, 2)))

    def add_work(self, work: Work, at_s: float) -> None:
        if work.wrong and not self.total.wrong:
            self._first_wrong_at_s = round(at_s, 2)
        self.total += replace(work, rates=())
        self._measurements[-1].add(work)
        if work.rated_s:
            self._series.add(at_s, work.amount / work.rated_s)
        for rate in work.rates:
            self._series.add(at_s, rate)

    def add_sample(self, sample: Sample) -> None:
        if not self.warm:
            return
        loaded = self._measurements[-1].loaded_s < self._measurements[-1].duration_s
        # A program's last run may outlast the stage's time, and come to the GPU only then.
        running = self._measurements[-1].is_advancing or loaded
        if self._application and running and sample.utilisation_percent is not None:
            self._utilisation.add(sample.utilisation_percent)
        for stats, value in ((self._power, sample.power_w), (self._clock, sample.sm_clock_mhz)):
            if loaded and value is not None:
                stats.add(value)

    def add_instant_power(self, watts: float) -> None:
        if self.warm:
            self._instant_power.add(watts)

    def end(self) -> None:
        """End the measurement, once the stage has checked its last result."""
        self._measurements[-1].end()

    def result(self) -> StageResult:
        first = self._measurements[0] if self._measurements else _Measurement(0)
        repeats = self.total.right_without_peer_access
        cut_short = self.workload.is_host_wide and self.skipped
        return StageResult(
            workload=self.workload,
            finished=first.finished or bool(self.skipped),
            loaded_s=self.total.seconds,
            checked=self.total.checked,
            wrong=self.total.wrong,
            mismatches=self.total.mismatches,
            rate=None if cut_short else self._series.trace(first.rates.result()),
            worst_sustained_rate=None
            if cut_short or first.worst is None
            else round(first.worst, 4),
            power_w=self._power.result(),
            sm_clock_mhz=self._clock.result(),
            second_rate=self._second_rate(),
            instant_power_w=self._instant_power.result(),
            multiprocessors_seen=len(self.total.multiprocessors) or None,
            ballots=self.total.ballots,
            skipped=self.skipped,
            began_at_s=self._began_at_s,
            first_wrong_at_s=self._first_wrong_at_s,
            measures=self.total.measures if self.workload.unit else first.measures,
            utilisation_percent=self._utilisation.result(),
            cpu_wait_percent=self._cpu_wait_percent(),
            right_without_peer_access=all(repeats) if repeats else None,
            incident=self.incident,
            unsupported=self._unsupported,
            remeasurements=() if self.workload.unit else self._remeasurements(),
        )

    def _remeasurements(self) -> tuple[Remeasurement, ...]:
        whole = (each for each in self._measurements[1:] if each.finished and each.measures)
        return tuple(Remeasurement(each.began_at_s, each.measures) for each in whole)

    def _cpu_wait_percent(self) -> float | None:
        if not (self._application and self.total.seconds):
            return None
        return round(min(100, 100 * self.total.cpu_wait_s / self.total.seconds), 2)

    def _second_rate(self) -> Stats | None:
        return next((m.rates.result() for m in self._measurements[1:] if m.finished), None)
