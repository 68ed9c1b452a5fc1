"""Lets a probe pin itself to a CPU core and load the others. Pinning works only on Linux."""

import contextlib
import ctypes
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from ....system.cpus import allowed_cpus, on_cpus
from ...device import Busy, Node
from .numa import farthest_cpus
from .pci import local_cpus

_LOCK_BYTES = 128  # one cache line per lock


class HostCores:
    def __init__(self, pci_address: str | None, root: Path = Path("/")) -> None:
        allowed = allowed_cpus()
        near = ((pci_address and local_cpus(root, pci_address)) or set()) & allowed
        far = farthest_cpus(root, pci_address, allowed) if pci_address and near else set()
        # A node's last CPU is the same in every run, and avoids core 0, which takes interrupts.
        self._own: dict[Node, set[int]] = {"near": set(sorted(near or allowed)[-1:])}
        if far:
            self._own["far"] = {max(far)}
        self.others = sorted(allowed - self._own["near"])
        choices: dict[Busy, list[int]] = {
            "all": self.others,
            "core-0": [cpu for cpu in self.others if cpu == 0],
        }
        self._busy = {which: cpus for which, cpus in choices.items() if cpus}
        self.nodes, self.can_be_busy = tuple(self._own), tuple(self._busy)
        where = "on its NUMA node" if near else "on no known NUMA node of the GPU's"
        self.description = f"one of {len(allowed) or os.cpu_count()} CPUs, {where}"

    def on(self, node: Node) -> contextlib.AbstractContextManager[None]:
        return on_cpus(self._own[node])

    @contextlib.contextmanager
    def busy(self, which: Busy) -> Iterator[None]:
        """Load cores with threads that spin on held locks. They need no GIL, and die with us."""
        libc = ctypes.CDLL(None)
        locks = {cpu: ctypes.create_string_buffer(_LOCK_BYTES) for cpu in self._busy[which]}
        for lock in locks.values():
            libc.pthread_spin_init(lock, 0)
            libc.pthread_spin_lock(lock)
        threads: list[threading.Thread] = []
        try:
            threads = start_pinned_threads(
                list(locks), lambda cpu: libc.pthread_spin_lock(locks[cpu])
            )
            yield
        finally:
            for lock in locks.values():
                libc.pthread_spin_unlock(lock)
            for thread in threads:
                thread.join()


def start_pinned_threads(
    cpus: Sequence[int], work: Callable[[int], object]
) -> list[threading.Thread]:
    """Start one thread pinned to each CPU, and return once all of them are pinned."""
    placed = threading.Semaphore(0)

    def run(cpu: int) -> None:
        try:
            if sys.platform == "linux":
                os.sched_setaffinity(0, {cpu})
        finally:
            placed.release()
        work(cpu)

    threads = [threading.Thread(target=run, args=[cpu], daemon=True) for cpu in cpus]
    for thread in threads:
        thread.start()
    for _ in threads:
        placed.acquire()
    return threads
