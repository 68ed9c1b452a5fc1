"""Holds the base class of the stages that start a program."""

import contextlib
import math
from collections.abc import Generator, Iterator
from pathlib import Path

from ...backends.device import CannotRunError
from ...model.record import Mismatch, Workload
from ..base import MAX_EXAMINED, Go, Stopped, Work
from .context import ProgramContext

ProgramRun = Generator[Work, None, None]
_MIN_RATE, _MAX_RATE = 1e-4, 1e20  # the range that a record can hold


class ProgramStage:
    """Runs a program repeatedly, each time in a new folder, until the time is up."""

    workload: Workload

    def __init__(self, context: ProgramContext) -> None:
        self.context = context
        self.checked = self._wrong = 0

    def run_once(self, seconds: float, folder: Path) -> ProgramRun:
        """Run with `seconds` left. Yield several times a second, and at least one `result`."""
        raise NotImplementedError

    def run(self, go: Go, stopped: Stopped) -> Iterator[Work]:
        left_s, has_rate = go.duration_s, False
        while True:
            with (
                self.context.new_folder() as folder,
                contextlib.closing(self.run_once(left_s, Path(folder))) as works,
            ):
                for work in works:
                    left_s -= work.seconds
                    has_rate |= bool(work.rates or work.amount)
                    yield work
                    # A stage that ends with no rate and no wrong result would be judged slow.
                    can_be_judged = self._wrong or (self.checked and has_rate)
                    if stopped() and not can_be_judged:
                        raise CannotRunError("it was stopped before its first result")
                    if stopped():
                        return
            if left_s <= 0:
                return

    def result(self, fault: str | None, rate: float | None = None) -> Work:
        """Count one check. `fault` says what was wrong, or is None if the result was right."""
        self.checked += 1
        if fault is None:
            return Work(produced=1, checked=1, rates=() if rate is None else (rate,))
        self._wrong += 1
        mismatch = Mismatch(self.checked - 1, "", 0, 0, (), (), detail=fault)
        kept = (mismatch,) if self._wrong <= MAX_EXAMINED else ()
        return Work(produced=1, checked=1, wrong=1, mismatches=kept)


def parse_rate(name: str, text: str | None) -> float:
    """Parse the rate that a program printed. `text` is None if it printed none."""
    if text is None:
        raise CannotRunError(f"{name} printed no rate")
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if not _MIN_RATE <= rate <= _MAX_RATE:
        limits = f"{_MIN_RATE:g} to {_MAX_RATE:g}"
        raise CannotRunError(f"{name}'s rate {text[:40]!r} is not a number from {limits}")
    return rate
