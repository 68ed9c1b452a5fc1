"""Pins a thread, and whatever it starts, to some of the host's CPUs. Only Linux supports that."""

import contextlib
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass


@dataclass(frozen=True)
class CpuShare:
    """The programs of one GPU run on these CPUs."""

    own: tuple[int, ...] = ()
    cores: int = 1  # the physical cores among `own`; a core may be two CPUs
    all_cores: int = 1  # of the host
    model: str = "an unknown CPU"


def allowed_cpus() -> set[int]:
    """Return this thread's CPU affinity, which is empty on other systems than Linux."""
    if sys.platform == "linux":
        return os.sched_getaffinity(0)
    return set()


@contextlib.contextmanager
def on_cpus(cpus: set[int]) -> Iterator[None]:
    """Pin this thread to those CPUs for a while. An empty set changes nothing."""
    if sys.platform != "linux" or not cpus:
        yield
    else:
        before = allowed_cpus()
        os.sched_setaffinity(0, cpus)
        try:
            yield
        finally:
            os.sched_setaffinity(0, before)
