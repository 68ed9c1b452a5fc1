"""Divides the host's cores among its GPUs, so that their programs do not compete for CPUs."""

import re
from collections.abc import Sequence
from pathlib import Path

from ....system.cpus import CpuShare
from ....system.files import read_fact
from .pci import cpu_list, local_cpus


def share_cores(
    addresses: Sequence[str | None], allowed: set[int], root: Path = Path("/")
) -> list[CpuShare]:
    """Give each GPU the same number of whole cores, from its own NUMA node where possible."""
    cores = sorted({_core_of(cpu, allowed, root) for cpu in allowed})
    named = re.search(r"^model name\s*: (.+)", read_fact(root / "proc/cpuinfo"), re.MULTILINE)
    model = " ".join(named[1].split()) if named else CpuShare.model
    each = len(cores) // len(addresses)
    if not each:  # with fewer cores than GPUs, the kernel shares them best
        return [CpuShare(tuple(sorted(allowed)), 1, len(cores) or 1, model)] * len(addresses)
    nodes = [(local_cpus(root, address) if address else None) or set() for address in addresses]
    free = list(cores)
    shares: list[list[tuple[int, ...]]] = [[] for _ in addresses]
    for _ in range(each):  # one core at a time, so that GPUs on the same node get equal shares
        for share, near in zip(shares, nodes, strict=True):
            if core := next((core for core in free if core[0] in near), None):
                share.append(core)
                free.remove(core)
    for share in shares:
        share += [free.pop(0) for _ in range(each - len(share))]
    return [CpuShare(tuple(sorted(sum(share, ()))), each, len(cores), model) for share in shares]


def _core_of(cpu: int, allowed: set[int], root: Path) -> tuple[int, ...]:
    siblings = read_fact(root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
    return tuple(sorted(cpu_list(siblings) & allowed | {cpu}))
