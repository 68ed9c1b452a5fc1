"""What the stages that start a program have in common."""

import contextlib
import math
from collections.abc import Generator, Iterator
from pathlib import Path

from ...backends.device import CannotRunError
from ...backends.hardware import HardwareError
from ...model.record import Mismatch, Workload
from ..base import MAX_EXAMINED, Go, Stopped, Work
from .context import ProgramContext
from .process import TimedOutError

Run = Generator[Work, None, None]
_RATES = (1e-4, 1e20)  # what a record can hold


class ProgramStage:
    """Runs a program again and again, each time in a new folder, until the time is up."""

    workload: Workload

    def __init__(self, context: ProgramContext) -> None:
        self.context = context
        self.checked = self._examined = 0

    def run_once(self, seconds: float, folder: Path) -> Run:
        """`seconds` are left. It yields several times a second, and at least once from `result`."""
        raise NotImplementedError

    def run(self, go: Go, stopped: Stopped) -> Iterator[Work]:
        left_s = go.duration_s
        try:
            while True:
                with (
                    self.context.new_folder() as folder,
                    contextlib.closing(self.run_once(left_s, Path(folder))) as works,
                ):
                    for work in works:
                        left_s -= work.seconds
                        yield work
                        if stopped() and not self.checked:
                            raise CannotRunError("it was stopped before its first result")
                        if stopped():
                            return
                if left_s <= 0:
                    return
        except TimedOutError as error:
            raise HardwareError("hang", str(error)) from None

    def result(self, fault: str | None, rate: float | None = None) -> Work:
        """One check's outcome. `fault` says what was wrong."""
        self.checked += 1
        if fault is None:
            return Work(produced=1, checked=1, rates=() if rate is None else (rate,))
        self._examined += 1
        mismatch = Mismatch(self.checked - 1, "", 0, 0, (), (), detail=fault)
        kept = (mismatch,) if self._examined <= MAX_EXAMINED else ()
        return Work(produced=1, checked=1, wrong=1, mismatches=kept)


def rate_in(name: str, text: str | None) -> float:
    """`text` is where the program's output should have had its rate."""
    if text is None:
        raise CannotRunError(f"{name} printed no rate")
    try:
        rate = float(text)
    except ValueError:
        rate = math.nan
    if not _RATES[0] <= rate <= _RATES[1]:
        low, high = _RATES
        raise CannotRunError(f"{name}'s rate {text[:40]!r} is no number from {low:g} to {high:g}")
    return rate
