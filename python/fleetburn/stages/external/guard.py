"""This process kills a program and all that it started, once its own standard input closes.

That happens when the worker closes the pipe or dies. Its last argument is the program's PID.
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
    while found := _process_tree(int(sys.argv[-1])) - killed:  # they may fork meanwhile
        killed |= found
        for pid in found:
            with contextlib.suppress(OSError):
                os.kill(pid, _KILL)


def _process_tree(leader: int) -> set[int]:
    """Return the leader's session and all its descendants, which may have sessions of their own."""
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
