"""Measures how long a program was runnable but had no CPU, from the kernel's statistics."""

from collections.abc import Iterator
from pathlib import Path

from ...system.files import read_fact

_BUSY = 0.25  # a thread that is runnable for less of the time cannot be holding up the GPU


class CpuWait:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._last: dict[Path, tuple[float, float]] = {}

    def since_last(self, elapsed_s: float) -> float:
        """Add up the busy threads' waits, since a thread that waits holds up the others."""
        now = dict(_threads(self._pid))
        waited_s = 0.0
        for thread, (ran, waited) in now.items():
            ran_before, waited_before = self._last.get(thread, (0.0, 0.0))
            if ran - ran_before + waited - waited_before >= _BUSY * elapsed_s:
                waited_s += waited - waited_before
        self._last = now
        return min(elapsed_s, waited_s)


def _threads(pid: int) -> Iterator[tuple[Path, tuple[float, float]]]:
    """Yield the seconds run and waited by each thread of a process and its descendants."""
    try:
        threads = list(Path(f"/proc/{pid}/task").iterdir())
    except OSError:  # it has just ended
        return
    for thread in threads:
        if counts := read_fact(thread / "schedstat").split():
            yield thread, (int(counts[0]) / 1e9, int(counts[1]) / 1e9)
        for child in read_fact(thread / "children").split():
            yield from _threads(int(child))
