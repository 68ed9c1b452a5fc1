"""Runs LAMMPS with its GPU package, which computes only the pair forces on the GPU.

Each run follows the same short trajectory, which the CPU has also computed. A wrong force at any
step shows in the final energies.
"""

from dataclasses import dataclass
from pathlib import Path

from ....backends.device import CannotRunError
from ...base import Work
from ...external.context import ProgramContext
from ...external.failures import failure
from ...external.process import Process
from ...external.runs import ProgramRun, ProgramStage
from ..definition import ApplicationSpec, Code
from ..energies import Tolerance
from .output import HEADER, read_rate
from .program import NAME, Lammps
from .reference import Reference, reporting


@dataclass(frozen=True)
class _Benchmark:
    pair_style: str
    terms: str
    copies: str  # along each axis
    steps: int  # few enough that rounding does not make the GPU's trajectory leave the CPU's


_BENCHMARKS: dict[Code, _Benchmark] = {
    "lmr": _Benchmark("lj/charmm/coul/long", "ke pe evdwl ecoul elong emol", "", 200),
    "lmc": _Benchmark("colloid", "ke pe", "10 10 1", 600),
}
_TOLERANCE = Tolerance(of_term=2e-4, of_largest=5e-5)
_SIMULATED_STEPS = 2


class GpuPackageStage(ProgramStage):
    def __init__(self, spec: ApplicationSpec, context: ProgramContext, lammps: Lammps) -> None:
        super().__init__(context)
        self._lammps, self._benchmark = lammps, _BENCHMARKS[spec.code]
        self._steps = steps = self._benchmark.steps if context.real else _SIMULATED_STEPS
        self._reference = reference = Reference(context, lammps, spec.code, steps, self._script)
        precision = lammps.fact("GPU package precision:").split()[:1]
        settings = [
            f"{steps} steps, {reference.atoms} atoms, input {reference.inputs.digests}",
            lammps.library,
            *(f"{word} precision" for word in precision),
            context.cpu_settings if lammps.threaded else f"one core of {context.cpus.model}",
        ]
        noisy = spec.noisy is not False
        self.workload = context.workload(spec, ", ".join(settings), lammps.library, noisy)

    def run_once(self, seconds: float, folder: Path) -> ProgramRun:
        lines, command = [], self._lammps.command(self.context.threads, self.context.real)
        with Process.on_gpu(self.context, NAME, command, self._reference.folder) as process:
            for event in process.follow():
                if isinstance(event, Work):
                    yield event
                else:
                    lines.append(event)
        output = "\n".join(lines)
        if process.status:
            raise failure(process, bool(HEADER.search(output)))
        style = self._benchmark.pair_style
        if self.context.real and f"Using acceleration for {style}:" not in output:
            raise CannotRunError(f"LAMMPS's output does not show its {style} forces on the GPU")
        yield self.result(self._reference.fault(output, _TOLERANCE), read_rate(output))

    def _script(self, commands: list[str]) -> list[str]:
        benchmark = self._benchmark
        return [
            *commands,
            f"replicate {benchmark.copies}" if benchmark.copies and self.context.real else "",
            *reporting(benchmark.terms, self._steps),
            f"run {self._steps}",
        ]
