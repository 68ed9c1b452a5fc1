"""The interface between a stage and the worker that runs it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, Protocol

from ..model.record import Ballot, Measure, Mismatch, Workload

MAX_EXAMINED = 3  # comparing elements starves the GPU, so later wrong results are only counted

Stopped = Callable[[], bool]


@dataclass(frozen=True)
class Go:
    duration_s: float
    at: float  # Unix time; the same for all GPUs that start together
    kind: Literal["go"] = "go"


@dataclass(frozen=True)
class Work:
    """A fraction of a second of finished work, and the checks that ended meanwhile."""

    seconds: float = 0.0  # timed on the GPU
    rated_s: float = 0.0  # the part of them in which `amount` was done
    amount: float = 0.0  # divided by `rated_s`, a rate in the workload's unit
    produced: int = 0
    checked: int = 0
    wrong: int = 0
    mismatches: tuple[Mismatch, ...] = ()
    ballots: tuple[Ballot, ...] = ()
    multiprocessors: tuple[int, ...] = ()  # that are known to have worked for the first time
    measures: tuple[Measure, ...] = ()  # of a probe, at its end
    rates: tuple[float, ...] = ()  # of whole runs of a program, as it gave them
    cpu_wait_s: float = 0.0  # for which an application was ready to run, and had no CPU
    kind: Literal["work"] = "work"

    def untimed(self) -> "Work":
        """Its checks alone, for work that is no part of the load."""
        return replace(self, seconds=0.0, rated_s=0.0, amount=0.0, rates=(), cpu_wait_s=0.0)

    def __add__(self, other: "Work") -> "Work":
        names = vars(self).keys() - {"kind"}
        return Work(**{name: getattr(self, name) + getattr(other, name) for name in names})


class Stage(Protocol):
    workload: Workload

    def run(self, go: Go, stopped: Stopped) -> Iterator[Work]:
        """Load the GPU for that long or until stopped, and leave no result unchecked.

        It may be run again.
        """
