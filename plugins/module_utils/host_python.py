"""Finds a Python that the pinned wheels exist for, or has the distribution install one."""

from __future__ import annotations

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from .programs import SetupError, error_tail, run

# Each manager's command, and the packages to try: older releases have only the second.
# apt-get is not here, since no Debian or Ubuntu with an older Python offers a newer one.
_INSTALLERS = {
    "dnf": ("dnf install --assumeyes", ("python3.12", "python3.11")),
    "zypper": ("zypper --non-interactive install", ("python312", "python311")),
}
# A debug or free-threaded build has a letter after its version, and other wheels.
_DESCRIBE = "import sys; print('%d.%d' % sys.version_info[:2] + sys.abiflags, sys.executable)"


@dataclass(frozen=True)
class HostPython:
    version: str
    path: Path  # with links resolved, since `python3` may lead elsewhere on the next host


def find_python(versions: list[str]) -> HostPython | None:
    if _own_version() in versions:
        return HostPython(_own_version(), Path(sys.executable).resolve())
    for program in filter(None, (shutil.which(f"python{each}") for each in versions)):
        version, _, path = run(program, "-c", _DESCRIBE).stdout.strip().partition(" ")
        if version in versions:
            return HostPython(version, Path(path).resolve())
    return None


def install_python(versions: list[str], allowed: bool, check_mode: bool) -> HostPython:
    lacks = (
        f"the host has Python {_own_version()}, and fleetburn needs one from {versions[0]} to "
        f"{versions[-1]} beside it"
    )
    manager = next(filter(shutil.which, _INSTALLERS), None)
    if not manager:
        raise SetupError(
            f"{lacks}; its distribution offers none that fleetburn knows of, so install one, such "
            "as conda-forge's, and put python3.12 on its PATH or in ansible_python_interpreter"
        )
    command, packages = _INSTALLERS[manager]
    by_hand = f"`{manager} install {packages[0]}` (or {packages[1]})"
    if not allowed:
        raise SetupError(f"{lacks}; burnin_runtime_install_python is off, so run {by_hand} there")
    if os.geteuid():
        raise SetupError(f"{lacks}; give --become, or have root run {by_hand} there")
    if check_mode:
        raise SetupError(f"{lacks}; without --check, the playbook would run {by_hand}")
    for package in packages:
        done = run(*command.split(), package)
        if python := find_python(versions):
            return python
    raise SetupError(f"{lacks}; {by_hand} failed, so check the repositories: {error_tail(done)}")


def _own_version() -> str:
    return f"{sys.version_info.major}.{sys.version_info.minor}{sys.abiflags}"
