"""Runs LAMMPS with Kokkos, which keeps the whole time step on the GPU.

One process repeats a short trajectory, which the CPU has also computed. A wrong force at any step
shows in the final energies.
"""

import math
import re
from functools import partial
from pathlib import Path

from ....backends.device import CannotRunError
from ...base import Work
from ...external.context import ProgramContext
from ...external.failures import failure
from ...external.guarded import shortened
from ...external.process import Process
from ...external.runs import ProgramRun, ProgramStage
from ..definition import KOKKOS, ApplicationSpec
from ..energies import Tolerance
from .copies import END, SYSTEMS, cpu_script, gpu_script
from .output import HEADER, read_rate
from .program import NAME, Lammps
from .reference import Reference, write_script

# The copies dilute an error in one of them, and double precision leaves room to make up for that.
_TOLERANCE = Tolerance(of_term=1e-5, of_largest=2.5e-6)
_ON_GPU = re.compile(r"will use up to 1 GPU(?s:.*)^ *attributes: .*\bkokkos_device\b", re.MULTILINE)
# `info` lists the styles of forces and fixes. LAMMPS warns if it moves other work to the CPU.
_STYLE = re.compile(r"^(?:Atoms|Bonds|Angles|Dihedrals|Impropers|Kspace|Fix\[).*style *= ([^\s,]+)")
_MOVED_TO_CPU = re.compile(r"switching to (classic|legacy)")


class KokkosStage(ProgramStage):
    def __init__(self, spec: ApplicationSpec, context: ProgramContext, lammps: Lammps) -> None:
        super().__init__(context)
        self._lammps = lammps
        self._system = system = SYSTEMS[spec.code]
        self._reference = reference = Reference(
            context, lammps, spec.code, system.steps, partial(cpu_script, system)
        )
        atoms = reference.atoms * math.prod(system.copies)
        fft = lammps.fact("KOKKOS FFT library =") if system.mesh else ""
        settings = [
            f"{system.steps} steps, {atoms} atoms, input {reference.inputs.digests}",
            lammps.library,
            f"{KOKKOS} with {fft}" if fft else KOKKOS,
            f"one core of {context.cpus.model}",
        ]
        noisy = spec.noisy is not False
        self.workload = context.workload(spec, ", ".join(settings), lammps.library, noisy)

    def run_once(self, seconds: float, folder: Path) -> ProgramRun:
        inputs = self._reference.inputs
        inputs.link_data(folder)
        script = gpu_script(self._system, inputs.commands(), self._reference.folder)
        write_script(folder / "copies", script)
        command = self._lammps.kokkos_command("copies", self._system.options)
        lines: list[str] = []
        stepping = False
        # The first trajectory gives no rate, since Kokkos enlarges its neighbour bins during it.
        is_rated = False
        with Process.on_gpu(self.context, NAME, command, folder) as process:
            for event in process.follow():
                if isinstance(event, Work):
                    # Building the system is preparation, and does not count as load.
                    work = event if stepping else Work()
                    seconds -= work.seconds
                    yield work
                elif event == END:
                    yield self._judge(lines, stepping, is_rated)
                    lines.clear()
                    if seconds <= 0 and is_rated:
                        return
                    is_rated = True
                else:
                    lines.append(event)
                    if not stepping and HEADER.match(event):
                        _require_gpu(lines)
                        stepping = True
        raise failure(process, was_working=stepping)

    def _judge(self, lines: list[str], stepping: bool, is_rated: bool) -> Work:
        styles = [found[1] for found in map(_STYLE.match, lines) if found]
        if not (stepping and styles):
            raise CannotRunError("LAMMPS's output does not show its styles on the GPU")
        on_cpu = [style for style in styles if not re.fullmatch(r"none|.*/kk(/device)?", style)]
        on_cpu += filter(_MOVED_TO_CPU.search, lines)
        if on_cpu:
            raise CannotRunError(
                f"LAMMPS ran a part of each step on the CPU: {shortened(on_cpu[0])}"
            )
        output = "\n".join(lines)
        work = self.result(self._reference.fault(output, _TOLERANCE), read_rate(output))
        return work if is_rated else work.untimed()


def _require_gpu(lines: list[str]) -> None:
    if not _ON_GPU.search("\n".join(lines)):
        raise CannotRunError("LAMMPS's output does not show its pair forces on the GPU")
