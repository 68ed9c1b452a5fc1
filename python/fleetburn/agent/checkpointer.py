"""Shows the progress and saves the record during a burn. A disk error stops the burn cleanly.

Both happen in threads: a paused terminal or a stalled disk must not stop the watchdogs.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Generic, TypeVar

from ..model.progress import Progress
from ..model.record import Problem, Record

T = TypeVar("T")

_SHOW_EVERY_S, _SAVE_EVERY_S, _LONGEST_PAUSE_S = 0.5, 1.0, 4.0
_WRITING_SHARE = 0.05  # of the time at most, so a large record or a slow disk means fewer saves


def disk_problem(error: OSError) -> Problem:
    where = f" in {Path(error.filename).parent}" if error.filename else ""
    return Problem("disk", f"the record cannot be saved{where}: {error.strerror}")


class Checkpointer:
    def __init__(self, show: Callable[[Progress], None], save: Callable[[Record], None]) -> None:
        self._screen, self._disk = _Writer(show, _SHOW_EVERY_S), _Writer(save, _SAVE_EVERY_S)

    @property
    def problem(self) -> Problem | None:
        error = self._disk.error or self._screen.error  # a job shows its progress in a file
        return disk_problem(error) if error else None

    def save_now(self, record: Record) -> None:
        self._disk.write(record)

    def tick(self, progress: Callable[[], Progress], record: Callable[[], Record]) -> None:
        self._disk.offer(record)
        self._screen.offer(progress)

    def close(self, progress: Progress) -> None:
        """Wait for a checkpoint in flight, so that it cannot overwrite the final record."""
        self._screen.write(progress)
        self._screen.close(wait_for_write=False)
        self._disk.close(wait_for_write=True)


class _Writer(Generic[T]):
    def __init__(self, write: Callable[[T], None], pause_s: float) -> None:
        self.error: OSError | None = None
        self._write, self._pause_s = write, pause_s
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] = self._thread.submit(lambda: None)
        self._due_at = 0.0

    def offer(self, value: Callable[[], T]) -> None:
        if self._writing.done() and time.monotonic() >= self._due_at:
            self._writing.result()  # raises any error but an OSError, which `_run` keeps
            self._writing = self._thread.submit(self._run, value())

    def write(self, value: T) -> None:
        """Write the value, and wait a few seconds at most for that to finish."""
        self._writing = self._thread.submit(self._run, value)
        wait([self._writing], _LONGEST_PAUSE_S)

    def close(self, wait_for_write: bool) -> None:
        self._thread.shutdown(wait=wait_for_write, cancel_futures=True)

    def _run(self, value: T) -> None:
        began = time.monotonic()
        try:
            self._write(value)
        except OSError as error:
            self.error = self.error or error
        pause_s = max(self._pause_s, (time.monotonic() - began) / _WRITING_SHARE)
        self._due_at = began + min(pause_s, _LONGEST_PAUSE_S)
