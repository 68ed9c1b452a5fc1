"""Something that an application stage needs, and that the role does not install."""

from __future__ import annotations

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from .programs import run

# Importing PyTorch can take minutes on a cold disk.
_FIND = "import importlib.util, sys; sys.exit(not importlib.util.find_spec(sys.argv[1]))"


@dataclass(frozen=True)
class Prerequisite:
    title: str
    path: str | None  # None if nothing names one; a program's may be a name on the PATH
    advice: str
    program: bool = False
    package: str | None = None  # the program is a Python, which must have this

    def complaint(self) -> str | None:
        """None if this host has it."""
        if self.path is None:
            return f"{self.title} is missing ({self.advice})"
        try:
            lack = self._lack(os.path.expanduser(self.path))  # noqa: PTH111 - it may be no path
        except OSError as error:
            lack = f"cannot be used: {error.strerror}"
        return lack and f"{self.title}: {self.path} {lack} ({self.advice})"

    def _lack(self, path: str) -> str | None:
        if not self.program:
            Path(path).open("rb").close()
        elif not shutil.which(path):
            return "is no program on this host" if "/" in path else "is not on this host's PATH"
        elif self.package and run(path, "-c", _FIND, self.package).returncode:
            return f"lacks the package {self.package}"
        return None
