"""The folder on a host where fleetburn keeps its runtime and its jobs."""

from __future__ import annotations

import contextlib
import fcntl
from pathlib import Path
from typing import Iterator

DEFAULT_STATE_DIR = "~/.local/state/fleetburn"


def private_folder(state_dir: Path, *names: str) -> Path:
    """A folder inside the state folder. Whatever is created is for its owner alone."""
    state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = state_dir
    for name in names:
        folder /= name
        folder.mkdir(mode=0o700, exist_ok=True)
    return folder


@contextlib.contextmanager
def locked(folder: Path) -> Iterator[None]:
    with (folder / "lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
