"""Places a thread, and so its new memory, on a NUMA node. Copies across sockets are slower."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from ....system.cpus import allowed_cpus, on_cpus
from ....system.files import read_fact
from .pci import cpu_list, local_cpus, numa_node


@contextlib.contextmanager
def near(pci_address: str | None, root: Path = Path("/")) -> Iterator[str]:
    """Run this thread on a GPU's node, and yield a description of where its memory then goes."""
    local = local_cpus(root, pci_address) if pci_address else None
    if not local:
        yield "pinned memory, NUMA node unknown"
    elif not (usable := local & allowed_cpus()):
        yield "pinned memory, outside its NUMA node"
    else:
        with on_cpus(usable):
            yield "pinned memory on its NUMA node"


def farthest_cpus(root: Path, pci_address: str, allowed: set[int]) -> set[int]:
    """Return the allowed CPUs of the node farthest from a GPU, or none if it has the only node."""
    nodes, own = root / "sys/devices/system/node", numa_node(root, pci_address)
    distances = map(int, read_fact(nodes / f"node{own}/distance").split())
    online = sorted(cpu_list(read_fact(nodes / "online")))
    for _, node in sorted(zip(distances, online, strict=False), reverse=True):
        if node != own and (cpus := cpu_list(read_fact(nodes / f"node{node}/cpulist")) & allowed):
            return cpus
    return set()
