"""Shows and saves a run as it goes. A disk that fails ends the burn, and not the report."""

import time
from collections.abc import Callable
from pathlib import Path

from ..progress import Progress
from ..record import Problem, Record

_SHOW_EVERY_S = 0.5
_SAVE_EVERY_S, _LONGEST_SAVE_PAUSE_S = 1.0, 4.0
_SAVING_SHARE = 0.05  # of the time: a large record, or a slow disk, is saved less often


def disk_problem(error: OSError) -> Problem:
    where = f" in {Path(error.filename).parent}" if error.filename else ""
    return Problem("disk", f"the record cannot be saved{where}: {error.strerror}")


class Keeper:
    def __init__(self, show: Callable[[Progress], None], save: Callable[[Record], None]) -> None:
        self.problem: Problem | None = None
        self._show, self._save = show, save
        self._show_at = self._save_at = time.monotonic()

    def tick(self, progress: Callable[[], Progress], record: Callable[[], Record]) -> None:
        now = time.monotonic()
        if now >= self._save_at:
            self._attempt(lambda: self._save(record()))
            pause_s = max(_SAVE_EVERY_S, (time.monotonic() - now) / _SAVING_SHARE)
            self._save_at = now + min(pause_s, _LONGEST_SAVE_PAUSE_S)
        if now >= self._show_at:
            self._show_at = now + _SHOW_EVERY_S
            self.show(progress())

    def show(self, progress: Progress) -> None:
        self._attempt(lambda: self._show(progress))

    def _attempt(self, write: Callable[[], None]) -> None:
        try:
            write()
        except OSError as error:
            self.problem = self.problem or disk_problem(error)
