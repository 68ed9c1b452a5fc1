"""Bounds the time that a host loses to hung GPUs, however many hang one after another.

The GPUs go through the stages together, so each hang holds up the rest until its watchdog fires.
The first gets the whole timeout. Later ones get what is left, and are not blamed for that.
"""

from collections.abc import Iterable, Sequence

from ..record import Problem
from .gpu_run import WAITING, WORKING, GpuRun

_BEYOND_ONE_HANG_S = 10.0
_SHORTEST_WAIT_S = 2.0


class Patience:
    def __init__(self, hang_timeout_s: float, at_start: Iterable[Problem]) -> None:
        self._hangs = 0
        self._left_s = hang_timeout_s + _BEYOND_ONE_HANG_S
        self._spent = _count_hangs(at_start) > 0
        if self._spent:
            self._left_s -= hang_timeout_s
        self._waiting_s = self._longest_s = 0.0  # in the present wait

    def tick(self, real_s: float, runs: Sequence[GpuRun]) -> None:
        """Call it before the director moves on."""
        working = [run for run in runs if run.state in WORKING]
        if not working:
            self._end_wait(runs)
        elif any(run.state in WAITING for run in runs):
            self._waiting_s += real_s
            for run in working:
                self._wait_for(run, min(run.silent_s, self._waiting_s))

    def _wait_for(self, run: GpuRun, held_up_s: float) -> None:
        self._longest_s = max(self._longest_s, held_up_s)
        if self._spent and held_up_s > max(self._left_s, _SHORTEST_WAIT_S):
            detail = f"it was silent for {run.silent_s:.0f} s, and hangs had used up the run's time"
            run.close(Problem("not_run", detail))

    def _end_wait(self, runs: Sequence[GpuRun]) -> None:
        hangs = _count_hangs(problem for run in runs for problem in run.log.problems)
        if hangs > self._hangs or (self._spent and self._longest_s > self._left_s):
            self._hangs, self._spent = hangs, True
            self._left_s -= self._longest_s
        self._waiting_s = self._longest_s = 0.0


def _count_hangs(problems: Iterable[Problem]) -> int:
    return sum(problem.kind in ("hang", "unanswered") for problem in problems)
