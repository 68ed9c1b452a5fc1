"""Keeps one kind of virtual environment or application, in a folder that many hosts may share.

Each build has a new folder, NAME, and is published by renaming NAME.building to NAME.ready. What
was published is never changed or removed, so a running burn is safe. The lock only saves work:
nothing breaks on a mount whose locks do not reach other hosts.
"""

from __future__ import annotations

import contextlib
import os
import random
import shutil
import socket
import time
import uuid
from pathlib import Path
from typing import Callable

from .programs import Refusal
from .state_dir import locked

# One host's bad network should not stop the others, nor a thousand hosts fail one after another.
MAX_FAILURES = 3
_LONGEST_PAUSE_S = 5.0


class Venvs:
    def __init__(self, folder: Path, run: str, proof: str = "bin/python") -> None:
        """`run` is the same for all the hosts of one ansible-playbook, and begins their files.

        A build that has lost the file `proof` is made anew.
        """
        self._folder, self._run, self._proof = folder, run, proof

    def ready(self) -> Path | None:
        published = (mark.with_suffix("") for mark in self._files(".ready"))
        return next((venv for venv in published if (venv / self._proof).exists()), None)

    def refuse_after_failures(self) -> None:
        failures = [note for note in self._files(".failed") if note.name.startswith(self._run)]
        if len(failures) >= MAX_FAILURES:
            raise Refusal(
                f"{len(failures)} hosts that share its state folder failed to install, so it did "
                f"not try. {failures[0].read_text('utf-8')}"
            )

    def ticket(self) -> str:
        """The same word for all the hosts that share the folder, and for no other."""
        link = self._folder / f"{self._run}.ticket"
        with contextlib.suppress(FileExistsError):
            link.symlink_to(uuid.uuid4().hex)  # made whole or not at all, on NFS too
        return os.readlink(link)

    def provide(self, build: Callable[[Path], None]) -> Path:
        """Builds one, or waits for the host that does."""
        # Waiters look rather than queue: NFS may take half a minute to pass a lock to each.
        pause_s = 0.1
        while True:
            with locked(self._folder, wait=False) as held:
                venv = self.ready()
                if venv:
                    return venv
                self.refuse_after_failures()
                if held:
                    self._clear_earlier_runs()
                    return self._build(build)
            time.sleep(pause_s * random.uniform(0.5, 1))
            pause_s = min(1.5 * pause_s, _LONGEST_PAUSE_S)

    def _build(self, build: Callable[[Path], None]) -> Path:
        venv = self._folder / f"{self._run}-{uuid.uuid4().hex[:8]}"
        mark = venv.with_suffix(".building")
        mark.touch()
        try:
            build(venv)
            mark.rename(venv.with_suffix(".ready"))
        except (Refusal, OSError) as error:
            _discard(mark)
            with contextlib.suppress(OSError):  # the first error is the one to tell
                venv.with_suffix(".failed").write_text(f"{socket.gethostname()}: {error}", "utf-8")
            raise
        return venv

    def _clear_earlier_runs(self) -> None:
        for path in self._files(".building", ".failed", ".ticket"):
            if not path.name.startswith(self._run):
                _discard(path)

    def _files(self, *suffixes: str) -> list[Path]:
        """By listing the folder. Asked for one name, NFS may answer from a minute ago."""
        files = self._folder.iterdir() if self._folder.is_dir() else ()
        return sorted(path for path in files if path.suffix in suffixes)


def _discard(mark: Path) -> None:
    """The mark goes first. If it is gone already, its build may just have been published."""
    with contextlib.suppress(FileNotFoundError):
        mark.unlink()
        shutil.rmtree(mark.with_suffix(""), ignore_errors=True)
