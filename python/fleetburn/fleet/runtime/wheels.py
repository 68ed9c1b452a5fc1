"""Matches wheels to another machine, which pip can do only for the Python that runs it."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name, parse_wheel_filename

from ...errors import UsageError
from . import payload

PYTHON_VERSIONS = ("3.10", "3.11", "3.12", "3.13", "3.14")  # the pinned wheels exist for these
ARCHITECTURES = ("x86_64", "aarch64")
OLDEST_GLIBC = 28  # all the CUDA wheels run on glibc 2.28 and newer

_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}
_MACOS = (14, 0)
_MAX_DOTS = 20  # each dotted tag multiplies the work of parsing a name, which a host may send


@dataclass(frozen=True)
class WheelTarget:
    python: str  # 3.12
    machine: str  # as `uname -m` prints it
    glibc: int | None = OLDEST_GLIBC  # its minor version; None on macOS

    def __str__(self) -> str:
        return f"Python {self.python} on {'Linux' if self.glibc else 'macOS'} {self.machine}"

    @property
    def abi(self) -> str:
        return f"cp{self.python.replace('.', '')}"

    @property
    def platforms(self) -> list[str]:
        if self.glibc is None:
            return list(tags.mac_platforms(_MACOS, self.machine))
        names = [f"manylinux_2_{minor}" for minor in range(self.glibc, 4, -1)]
        names += [name for minor, name in _OLD_NAMES.items() if minor <= self.glibc]
        return [f"{name}_{self.machine}" for name in names]

    def wanted(self, lines: Iterable[str], extras: Iterable[str] = ()) -> list[Requirement]:
        """Return the requirements whose markers hold on this target, without the markers."""
        environment = {
            "python_version": self.python,
            "python_full_version": f"{self.python}.0",
            "implementation_name": "cpython",
            "platform_python_implementation": "CPython",
            "os_name": "posix",
            "sys_platform": "linux" if self.glibc else "darwin",
            "platform_system": "Linux" if self.glibc else "Darwin",
            "platform_machine": self.machine,
        }
        cases = [environment | {"extra": extra} for extra in ("", *extras)]
        wanted = []
        for requirement in map(Requirement, lines):
            if not requirement.marker or any(map(requirement.marker.evaluate, cases)):
                requirement.marker = None
                wanted.append(requirement)
        return wanted

    def matching_wheels(self, requirement: Requirement, file_names: Iterable[str]) -> list[str]:
        """Return the files that satisfy the requirement on this target, the newest first."""
        found = []
        for name in file_names:
            if not re.fullmatch(r"[\w.+!-]{1,250}\.whl", name) or name.count(".") > _MAX_DOTS:
                continue
            if canonicalize_name(name.partition("-")[0]) != canonicalize_name(requirement.name):
                continue
            try:
                _, version, _, its_tags = parse_wheel_filename(name)
            except ValueError:
                continue
            if version in requirement.specifier and its_tags & self._tags:
                found.append((version, name))
        return [name for _, name in sorted(found, reverse=True)]

    @functools.cached_property
    def _tags(self) -> set[tags.Tag]:
        version = tuple(map(int, self.python.split(".")))
        return {
            *tags.cpython_tags(version, [self.abi], self.platforms),
            *tags.compatible_tags(version, self.abi, self.platforms),
        }


@dataclass(frozen=True)
class VenvPackages:
    """Lists a venv's packages, and the options with which fleetburn.gpu.wheels gathers them."""

    requirements: list[str]
    cuda: int | None
    for_applications: bool = False


def choose_wheels(
    target: WheelTarget, packages: VenvPackages, names: list[str], folder: str
) -> list[str]:
    """Choose from a folder's files: first pip's wheel, then those that the host installs."""
    wanted = target.wanted([*payload.requirements("pip"), *packages.requirements])
    found = {str(each): target.matching_wheels(each, names) for each in wanted}
    missing = [requirement for requirement, wheels in found.items() if not wheels]
    if not missing:
        return [wheels[0] for wheels in found.values()]
    if target.machine not in ARCHITECTURES or (target.glibc or 0) < OLDEST_GLIBC:
        raise UsageError(
            f"wheels are gathered only for {' and '.join(ARCHITECTURES)} hosts with glibc "
            f"2.{OLDEST_GLIBC} or newer, and this {target.machine} host is not one"
        )
    more = " -e wheels_applications=true" if packages.for_applications else ""
    raise UsageError(
        f"{folder} has no usable wheel of {', '.join(missing)} for {target}; on a connected "
        f"machine, run `ansible-playbook fleetburn.gpu.wheels -e wheels_python={target.python} "
        f"-e wheels_arch={target.machine} -e wheels_cuda={packages.cuda or 'none'}{more}`, and add "
        "what it gathers"
    )
