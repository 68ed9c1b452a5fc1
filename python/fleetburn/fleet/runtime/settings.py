"""Parses the `burnin_runtime_*` variables."""

import shlex
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...errors import UsageError
from ...parsing import values
from .. import paths
from ..secrets import secrets_in
from ..variables import Parsers

# These are Kokkos's own names. Its pinned version knows no later chip.
_KOKKOS_ARCHITECTURES = ("volta70", "turing75", "ampere80", "ampere86", "ada89", "hopper90")


@dataclass(frozen=True)
class RuntimeSettings:
    python: str | None = None
    cuda: int = 12
    pip_args: tuple[str, ...] = ()
    wheels: str | None = None  # a folder on the controller
    host_wheels: str | None = None
    install_python: bool = True
    applications: bool = False
    conda_mirror: str | None = None
    lammps_source: str | None = None
    node_tools: bool = False
    kokkos_arch: str | None = None
    kokkos_source: str | None = None

    def __post_init__(self) -> None:
        if self.wheels and self.host_wheels:
            raise UsageError("set burnin_runtime_wheels or burnin_runtime_host_wheels, not both")

    @property
    def secrets(self) -> list[str]:
        urls = self.conda_mirror, self.lammps_source, self.kokkos_source
        return secrets_in([*self.pip_args, *urls])

    def without_sources(self) -> "RuntimeSettings":
        """Leave out where packages come from. That may hold a password, and is never saved."""
        return self.with_sources_of(RuntimeSettings())

    def with_sources_of(self, other: "RuntimeSettings") -> "RuntimeSettings":
        sources = ("pip_args", "conda_mirror", "lammps_source", "kokkos_source")
        return replace(self, **{name: getattr(other, name) for name in sources})


def _wheel_folder(value: Any) -> str:
    """Accept a folder that does not exist, since stopping and reporting must work without it."""
    return str(Path(paths.path(value)).expanduser().absolute())


def _kokkos_architecture(value: Any) -> str:
    """An error lists every name, since the closest spelling may belong to another chip."""
    if values.word(value) not in _KOKKOS_ARCHITECTURES:
        names = ", ".join(_KOKKOS_ARCHITECTURES).upper()
        values.refuse(value, f"one of {names}; the number is the GPU's compute capability")
    return values.word(value)


def _arguments(value: Any) -> tuple[str, ...]:
    try:
        return tuple(
            map(str, value if isinstance(value, list | tuple) else shlex.split(str(value)))
        )
    except ValueError as error:
        raise UsageError(str(error)) from None


RUNTIME_PARSERS: Parsers = {
    "python": paths.program,
    "cuda": values.integer(12, 13),
    "pip_args": _arguments,
    "wheels": _wheel_folder,
    "host_wheels": paths.host_path,
    "install_python": values.boolean,
    "applications": values.boolean,
    "node_tools": values.boolean,
    "conda_mirror": paths.url_or_host_path,
    "lammps_source": paths.url_or_host_path,
    "kokkos_arch": _kokkos_architecture,
    "kokkos_source": paths.url_or_host_path,
}
# These name a site's own builds, and become options of the plan.
PROGRAM_PARSERS: Parsers = {
    "gromacs": paths.plain_program,
    "lammps": paths.plain_program,
    "lammps_inputs": paths.plain_host_path,
    "pytorch": paths.plain_program,
}
