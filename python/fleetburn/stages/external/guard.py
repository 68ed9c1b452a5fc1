"""A process that kills a program, and what it has started, once its own input ends.

That is when the worker closes it or dies, however that happens. Its last argument is the PID.
"""

import contextlib
import os
import signal
import sys
from collections import defaultdict
from pathlib import Path

_KILL = 9


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.stdin.buffer.read()
    killed: set[int] = set()
    while found := _family(int(sys.argv[-1])) - killed:  # they may start more meanwhile
        killed |= found
        for pid in found:
            with contextlib.suppress(OSError):
                os.kill(pid, _KILL)


def _family(leader: int) -> set[int]:
    """Its session, and their descendants: launchers give their children sessions of their own."""
    family, children = [], defaultdict(list)
    for path in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, ValueError):
            _, parent, _, session, *_ = (path / "stat").read_bytes().rpartition(b")")[2].split()
            children[int(parent)].append(int(path.name))
            if int(session) == leader:
                family.append(int(path.name))
    for pid in family:
        family += children.pop(pid, [])
    return set(family)
