"""Bounds the time that a host loses to hung GPUs, however many hang one after another.

The GPUs go through the stages together, so each hang holds up the rest until its watchdog fires.
The first hang gets the whole timeout, and the second a shorter one. Any further silent GPU is
dropped after a moment. That is too short to prove a hang, so it is `not_run`.
"""

from collections.abc import Iterable, Sequence

from ..model.record import Problem
from .gpu_run import WAITING, WORKING, GpuRun, State

_SECOND_WAIT_S, _SHORTEST_WAIT_S = 10.0, 2.0
_SILENT_S = 1.0  # a worker under load reports twice in this time


class HangBudget:
    def __init__(self, hang_timeout_s: float, at_start: Iterable[Problem]) -> None:
        self._hang_timeout_s = hang_timeout_s
        self._left_s = _SECOND_WAIT_S if _count_hangs(at_start) else None  # None: no hang so far
        self._hangs = 0
        self._waiting_s = self._longest_s = 0.0  # in the present wait

    def tick(self, real_s: float, runs: Sequence[GpuRun]) -> None:
        """Drop the GPUs that have used up the budget. Call this before the sequencer advances."""
        working = [run for run in runs if run.state in WORKING]
        all_silent = all(run.state is State.LOADED and run.silent_s > _SILENT_S for run in working)
        if not working:
            self._end_wait(runs)
        elif all_silent or any(run.state in WAITING for run in runs):
            self._waiting_s += real_s
            for run in working:
                self._wait_for(run, min(run.silent_s, self._waiting_s))
        for run in runs if self._left_s is not None else ():
            if run.state is State.CLOSING and run.silent_s > _SECOND_WAIT_S:
                run.end()

    def _wait_for(self, run: GpuRun, held_up_s: float) -> None:
        self._longest_s = max(self._longest_s, held_up_s)
        if self._left_s is None or held_up_s <= max(self._left_s, _SHORTEST_WAIT_S):
            return
        if run.state is State.LOADED and run.silent_s >= _SECOND_WAIT_S:
            run.close(Problem("hang", f"no work finished for {run.silent_s:.0f} s"))
        else:
            detail = f"it was silent for {run.silent_s:.0f} s, and hangs had used up the run's time"
            run.close(Problem("not_run", detail))

    def _end_wait(self, runs: Sequence[GpuRun]) -> None:
        hangs = _count_hangs(problem for run in runs for problem in run.log.problems)
        if self._left_s is None and hangs:
            # A hang in a long stage is over before any neighbour waits, and costs nothing.
            self._left_s = _SECOND_WAIT_S + max(0.0, self._hang_timeout_s - self._longest_s)
        elif self._left_s is not None and (hangs > self._hangs or self._longest_s > self._left_s):
            self._left_s -= self._longest_s
        self._hangs, self._waiting_s, self._longest_s = hangs, 0.0, 0.0


def _count_hangs(problems: Iterable[Problem]) -> int:
    return sum(problem.kind in ("hang", "unanswered") for problem in problems)
