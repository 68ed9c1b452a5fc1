"""Computes a trajectory on the CPU, once for a host, and compares a GPU's with it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ....backends.device import CannotRunError
from ...external.context import ProgramContext, file_digest
from ...external.failures import output_of
from ...external.process import all_threads
from ..definition import APPLICATIONS, Code, how_to_get
from ..energies import Tolerance, disagreement, require_finite
from ..shared_inputs import make_once
from .output import read_atoms, read_energies
from .program import NAME, Lammps


class Inputs:
    """Holds a stage's files in LAMMPS's source: the script, then its data."""

    def __init__(self, context: ProgramContext, code: Code) -> None:
        if context.programs.lammps_inputs is None:
            raise CannotRunError(
                f"the path of LAMMPS's input files is not set; {how_to_get('lammps_inputs')}"
            )
        source = Path(os.path.expanduser(context.programs.lammps_inputs)).absolute()  # noqa: PTH111
        files = [source / name for name in APPLICATIONS[code].inputs]
        self.digests = "+".join(map(file_digest, files))
        self._script, *self._data = files

    def commands(self) -> list[str]:
        """Return the script's lines, without its run."""
        lines = self._script.read_text("utf-8-sig", "replace").splitlines()
        return [line for line in lines if line.split()[:1] != ["run"]]

    def link_data(self, folder: Path) -> None:
        for path in self._data:
            (folder / path.name).symlink_to(path)


class Reference:
    def __init__(
        self,
        context: ProgramContext,
        lammps: Lammps,
        code: Code,
        steps: int,
        script: Callable[[list[str]], Sequence[str]],
    ) -> None:
        """`script` turns the input's commands into those that the CPU runs."""
        self._context, self._steps = context, steps
        self.inputs = Inputs(context, code)

        def compute(folder: Path) -> None:
            self.inputs.link_data(folder)
            write_script(folder / "script", script(self.inputs.commands()))
            threads = all_threads(context)
            output = output_of(context, NAME, lammps.command(threads), folder, threads)
            (folder / "reference").write_text(output, "utf-8")

        self.folder = make_once(context.scratch, code, compute)
        output = (self.folder / "reference").read_text("utf-8")
        self._energies, self.atoms = read_energies(output, steps), read_atoms(output)
        for energies in self._energies.values():
            require_finite(NAME, energies)

    def fault(self, output: str, tolerance: Tolerance) -> str | None:
        """Say how a GPU's trajectory differs, or return None if it does not."""
        found, inject = read_energies(output, self._steps), self._context.inject_fault
        faults = (
            disagreement(step, found.get(step, {}), expected, tolerance, inject)
            for step, expected in self._energies.items()
        )
        return next(filter(None, faults), None)


def reporting(terms: str, steps: int) -> list[str]:
    """Return the commands that print these terms at a trajectory's start, middle and end."""
    return [
        f"thermo_style custom step {terms}",
        "thermo_modify line one format float %.10g flush yes",
        f"thermo {steps // 2}",
    ]


def write_script(path: Path, commands: Sequence[str]) -> None:
    path.write_text("".join(f"{command}\n" for command in commands), "utf-8")
