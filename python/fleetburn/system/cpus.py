"""Keeping a thread, and what it starts, on some of the host's CPUs. Only Linux lets it choose."""

import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class CpuShare:
    """For the programs of one GPU."""

    own: tuple[int, ...] = ()
    cores: int = 1  # that those make up; a core may be two CPUs
    all_cores: int = 1  # of the host
    model: str = "an unknown CPU"


def allowed_cpus() -> set[int]:
    """Empty where a thread cannot choose."""
    if sys.platform == "linux":
        return os.sched_getaffinity(0)
    return set()


@contextlib.contextmanager
def on_cpus(cpus: set[int]) -> Iterator[None]:
    """For this thread. With none, it stays where it is."""
    if sys.platform != "linux" or not cpus:
        yield
    else:
        before = allowed_cpus()
        os.sched_setaffinity(0, cpus)
        try:
            yield
        finally:
            os.sched_setaffinity(0, before)
