"""Shows and saves a run as it goes. A disk that fails ends the burn, and not the report.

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
_WRITING_SHARE = 0.05  # of the time: a large record, or a slow disk, is saved less often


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
        """An unfinished record that is still on its way must not land on the final one."""
        self._screen.write(progress)
        self._screen.close(patiently=False)
        self._disk.close(patiently=True)


class _Writer(Generic[T]):
    def __init__(self, write: Callable[[T], None], pause_s: float) -> None:
        self.error: OSError | None = None
        self._write, self._pause_s = write, pause_s
        self._thread = ThreadPoolExecutor(1)
        self._writing: Future[None] = self._thread.submit(lambda: None)
        self._due_at = 0.0

    def offer(self, value: Callable[[], T]) -> None:
        if self._writing.done() and time.monotonic() >= self._due_at:
            self._writing.result()  # raises what no disk explains
            self._writing = self._thread.submit(self._run, value())

    def write(self, value: T) -> None:
        """Waits for it, but not for long."""
        self._writing = self._thread.submit(self._run, value)
        wait([self._writing], _LONGEST_PAUSE_S)

    def close(self, patiently: bool) -> None:
        self._thread.shutdown(wait=patiently, cancel_futures=True)

    def _run(self, value: T) -> None:
        began = time.monotonic()
        try:
            self._write(value)
        except OSError as error:
            self.error = self.error or error
        pause_s = max(self._pause_s, (time.monotonic() - began) / _WRITING_SHARE)
        self._due_at = began + min(pause_s, _LONGEST_PAUSE_S)
