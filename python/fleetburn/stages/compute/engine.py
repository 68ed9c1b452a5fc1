"""What the stage asks of a GPU. `nvidia` and `simulated` each have an `Engine` and a `shape_of`."""

from dataclasses import dataclass
from typing import Protocol

from ...backends.device import Buffer, Timing


@dataclass(frozen=True)
class ComputeShape:
    threads: int  # in a block
    steps: int  # in a round


@dataclass(frozen=True)
class ComputeBatch:
    timing: Timing
    results: Buffer  # two 32-bit words for each thread of each block
    multiprocessors: list[int]  # that ran each block


class ComputeEngine(Protocol):
    """Runs one block on each SM."""

    seeds: Buffer

    def submit(self, turn: int, rounds: int) -> None: ...

    def collect(self) -> ComputeBatch: ...
