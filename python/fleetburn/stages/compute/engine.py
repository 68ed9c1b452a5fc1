"""Defines what the stage needs from a GPU. Each backend has an `Engine` and a `shape_of`."""

from dataclasses import dataclass
from typing import Protocol

from ...backends.device import Buffer, Timing


@dataclass(frozen=True)
class ComputeShape:
    threads: int  # per block
    steps: int  # per round


@dataclass(frozen=True)
class ComputeBatch:
    timing: Timing
    results: Buffer  # two 32-bit words for each thread of each block
    multiprocessors: list[int]  # the SM that ran each block


class ComputeEngine(Protocol):
    """Runs one block on each SM."""

    seeds: Buffer

    def submit(self, turn: int, rounds: int) -> None: ...

    def collect(self) -> ComputeBatch: ...
