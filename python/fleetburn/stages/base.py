"""The interface between a stage and the worker that runs it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal, Protocol

from ..record import Mismatch, Workload


@dataclass(frozen=True)
class Work:
    """A fraction of a second of finished work, and the checks that ended meanwhile."""

    amount: float  # divided by `seconds`, a rate in the workload's unit
    seconds: float  # timed on the GPU
    checked: int
    wrong: int
    mismatches: tuple[Mismatch, ...]
    kind: Literal["work"] = "work"


class Stage(Protocol):
    workload: Workload

    def run(self, stopped: Callable[[], bool]) -> Iterator[Work]:
        """Load the GPU for the planned time or until stopped, and leave no result unchecked."""

    def plant_fault(self) -> None:
        """Corrupt one result that still awaits its check, at the next chance."""

    def close(self) -> None: ...
