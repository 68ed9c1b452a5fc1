"""Runs the programs that prepare a host."""

from __future__ import annotations

import subprocess
from pathlib import Path

_ERROR_LINES = 4
_ERROR_CHARACTERS = 500


class SetupError(Exception):
    """Says why a host cannot be prepared. `problem` is the kind of problem for its record."""

    def __init__(self, message: str, problem: str = "driver") -> None:
        super().__init__(message)
        self.problem = problem


def run(*command: str | Path, timeout: float | None = None) -> subprocess.CompletedProcess[str]:
    process = subprocess.Popen(
        [str(part) for part in command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
        errors="replace",
    )
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()  # subprocess.run would wait too, forever if it is stuck in the driver
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def error_tail(done: subprocess.CompletedProcess[str]) -> str:
    lines = (done.stderr or done.stdout).strip().splitlines()
    errors = [line for line in lines if not line.startswith("WARNING")]  # pip's are many and long
    return " ".join((errors or lines)[-_ERROR_LINES:])[-_ERROR_CHARACTERS:]


def run_or_fail(message: str, *command: str | Path) -> None:
    done = run(*command)
    if done.returncode:
        raise SetupError(f"{message}: {error_tail(done)}")
