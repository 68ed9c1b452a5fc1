"""Finds `lmp`, reads from its help how it was built, and makes its command lines."""

import re
from dataclasses import dataclass

from ....backends.device import CannotRunError
from ...external.context import ProgramContext, find_program
from ...external.failures import output_of
from ..definition import how_to_get

NAME = "LAMMPS"
_FIRST_KOKKOS_YEAR = 2024  # the first whose releases are known to keep SHAKE's data on the GPU


@dataclass(frozen=True)
class Lammps:
    path: str
    version: str
    about: str  # its help

    @classmethod
    def find(cls, context: ProgramContext) -> "Lammps":
        path = find_program(context.programs.lammps or "lmp", how_to_get("lammps"))
        # A build for CUDA cannot even print its help without a GPU.
        about = output_of(context, NAME, [path, "-h"], context.scratch, sees_gpu=True)
        version = re.search(r"Massively Parallel Simulator - (.{1,40})", about)
        if not version:
            raise CannotRunError(f"`{path} -h` names no version, so it is not LAMMPS")
        return cls(path, version[1].strip(), about)

    @property
    def library(self) -> str:
        return f"{NAME} {self.version}"

    @property
    def threaded(self) -> bool:
        return "OPENMP package API" in self.about

    @property
    def has_gpu_package(self) -> bool:
        return "GPU package API" in self.about

    @property
    def has_usable_kokkos(self) -> bool:
        """In less than double precision, a healthy GPU would leave the CPU's trajectory."""
        year = re.search(r"\b20\d\d\b", self.version)
        return (
            "CUDA" in self.fact("KOKKOS package API:").split()
            and self.fact("KOKKOS package precision:") == "double"
            and int(year[0] if year else 0) >= _FIRST_KOKKOS_YEAR
        )

    def fact(self, label: str) -> str:
        """Return what follows a label in its help, or nothing."""
        found = re.search(rf"^{re.escape(label)}(.{{0,60}})", self.about, re.MULTILINE)
        return found[1].strip() if found else ""

    def command(self, threads: int, gpu_package: bool = False) -> list[str]:
        """Build the command. OpenMP threads do what has no GPU style: bonds, constraints, PPPM."""
        counts = {"gpu": 1 if gpu_package else 0, "omp": threads if self.threaded else 0}
        used = [name for name, count in counts.items() if count]
        command = self._reading("script")
        if used:
            command += ["-sf", "hybrid", *used] if len(used) > 1 else ["-sf", *used]
        return command + [word for name in used for word in ("-pk", name, str(counts[name]))]

    def kokkos_command(self, script: str, options: str) -> list[str]:
        kokkos = f"-nonbuf -k on g 1 -sf kk -pk kokkos {options}"
        return [*self._reading(script), *kokkos.split()]

    def _reading(self, script: str) -> list[str]:
        return [self.path, "-in", script, "-log", "none", "-nocite"]
