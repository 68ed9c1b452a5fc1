"""Puts pinned memory on a GPU's own NUMA node. Across the sockets, copies are slower."""

import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from .pci import local_cpus


@contextlib.contextmanager
def near(pci_address: str | None, root: Path = Path("/")) -> Iterator[str]:
    """Run this thread on that node, whose memory it then gets. Yields where that is, in words."""
    local = local_cpus(root, pci_address) if pci_address else None
    if sys.platform != "linux" or not local:
        yield "pinned memory, NUMA node unknown"
    elif not local & (allowed := os.sched_getaffinity(0)):
        yield "pinned memory, outside its NUMA node"
    else:
        os.sched_setaffinity(0, local & allowed)
        try:
            yield "pinned memory on its NUMA node"
        finally:
            os.sched_setaffinity(0, allowed)
