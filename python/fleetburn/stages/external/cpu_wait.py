"""How long a program was ready to run and had no CPU, by the kernel's count."""

from collections.abc import Iterator
from pathlib import Path

from ...system.files import read_fact

_BUSY = 0.25  # of the time; a thread that wants less is not what the GPU waits for


class CpuWait:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._last: dict[Path, tuple[float, float]] = {}

    def since_last(self, elapsed_s: float) -> float:
        """Threads wait for each other, so each one's wait counts as the whole program's."""
        now = dict(_threads(self._pid))
        waited_s = 0.0
        for thread, (ran, waited) in now.items():
            ran_before, waited_before = self._last.get(thread, (0.0, 0.0))
            if ran - ran_before + waited - waited_before >= _BUSY * elapsed_s:
                waited_s += waited - waited_before
        self._last = now
        return min(elapsed_s, waited_s)


def _threads(pid: int) -> Iterator[tuple[Path, tuple[float, float]]]:
    """Of a process and its descendants, with the seconds that each has run and waited."""
    try:
        threads = list(Path(f"/proc/{pid}/task").iterdir())
    except OSError:  # it has just ended
        return
    for thread in threads:
        if counts := read_fact(thread / "schedstat").split():
            yield thread, (int(counts[0]) / 1e9, int(counts[1]) / 1e9)
        for child in read_fact(thread / "children").split():
            yield from _threads(int(child))
