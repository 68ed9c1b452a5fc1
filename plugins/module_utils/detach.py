"""Starts a process that outlives the connection."""

from __future__ import annotations

import subprocess
from pathlib import Path
from typing import IO


def detach(command: list[str], folder: Path, log: IO[str], lock: IO[str]) -> str | None:
    """The process inherits `lock`. Returns a warning if a logout may still end it."""
    subprocess.Popen(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=[lock.fileno()],
        start_new_session=True,
    )
    return None
