"""Runs the applications LMR and LMC: LAMMPS's GPU package on its rhodopsin and colloid inputs.

Each run follows the same short trajectory, which the CPU has also computed. A wrong force at any
step shows in the final energies.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ...backends.device import CannotRunError
from ..base import Work
from ..external.context import ProgramContext, file_digest, find_program
from ..external.failures import failure, output_of
from ..external.process import Process, all_threads
from ..external.runs import ProgramRun, ProgramStage, parse_rate
from .definition import APPLICATIONS, ApplicationSpec, Code, how_to_get
from .energies import Energies, Tolerance, disagreement, require_finite
from .shared_inputs import make_once

_NAME = "LAMMPS"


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
_TABLE = re.compile(r"^ *Step +(.+)\n((?:.*\n)*?)Loop time of ", re.MULTILINE)


class LammpsStage(ProgramStage):
    def __init__(self, spec: ApplicationSpec, context: ProgramContext) -> None:
        super().__init__(context)
        self._benchmark = benchmark = _BENCHMARKS[spec.code]
        self._lmp = find_program(context.programs.lammps or "lmp", how_to_get("lammps"))
        # A build for CUDA cannot even print its help without a GPU.
        about = output_of(context, _NAME, [self._lmp, "-h"], context.scratch, sees_gpu=True)
        version = re.search(r"Massively Parallel Simulator - (.{1,40})", about)
        if not version:
            raise CannotRunError(f"`{self._lmp} -h` names no version, so it is not LAMMPS")
        if context.real and "GPU package API" not in about:
            raise CannotRunError(
                f"{self._lmp} lacks LAMMPS's GPU package, and would run on the CPU; "
                f"{how_to_get('lammps')}"
            )
        self._threaded = "OPENMP package API" in about
        self._steps = benchmark.steps if context.real else _SIMULATED_STEPS
        self._files = _inputs(context, spec.code)
        digests = "+".join(map(file_digest, self._files))
        self._folder = make_once(context.scratch, spec.code, self._compute_reference)
        output = (self._folder / "reference").read_text("utf-8")
        self._reference = _energies(output, self._steps)
        for energies in self._reference.values():
            require_finite(_NAME, energies)
        library = f"{_NAME} {version[1].strip()}"
        precision = re.search(r"GPU package precision: (\w+)", about)
        build = [library, *([f"{precision[1]} precision"] if precision else [])]
        size = re.search(r"for (\d+ steps) with (\d+ atoms)", output)
        cpus = context.cpu_settings if self._threaded else f"one core of {context.cpus.model}"
        settings = ", ".join([*(size.groups() if size else ()), f"input {digests}", *build, cpus])
        self.workload = context.workload(spec, settings, library, noisy=spec.noisy is not False)

    def run_once(self, seconds: float, folder: Path) -> ProgramRun:
        lines, command = [], self._command(self.context.threads, self.context.real)
        with Process.on_gpu(self.context, _NAME, command, self._folder) as process:
            for event in process.follow():
                if isinstance(event, Work):
                    yield event
                else:
                    lines.append(event)
        output = "\n".join(lines)
        if process.status:
            raise failure(process, bool(re.search(r"^ *Step +", output, re.MULTILINE)))
        style = self._benchmark.pair_style
        if self.context.real and f"Using acceleration for {style}:" not in output:
            raise CannotRunError(f"LAMMPS's output does not show its {style} forces on the GPU")
        found = _energies(output, self._steps)
        faults = (
            disagreement(step, found.get(step, {}), expected, _TOLERANCE, self.context.inject_fault)
            for step, expected in self._reference.items()
        )
        rate = re.search(r"^Performance: .*?(\S+) timesteps/s", output, re.MULTILINE)
        yield self.result(next(filter(None, faults), None), parse_rate(_NAME, rate and rate[1]))

    def _command(self, threads: int, on_gpu: bool) -> list[str]:
        """Build the command. OpenMP threads do what has no GPU style: bonds, constraints, PPPM."""
        counts = {"gpu": 1 if on_gpu else 0, "omp": threads if self._threaded else 0}
        used = [name for name, count in counts.items() if count]
        command = [self._lmp, "-in", "script", "-log", "none", "-nocite"]
        if used:
            command += ["-sf", "hybrid", *used] if len(used) > 1 else ["-sf", *used]
        return command + [word for name in used for word in ("-pk", name, str(counts[name]))]

    def _compute_reference(self, folder: Path) -> None:
        script, *data = self._files
        for path in data:
            (folder / path.name).symlink_to(path)
        lines = script.read_text("utf-8-sig", "replace").splitlines()
        (folder / "script").write_text("\n".join(self._with_our_run(lines)), "utf-8")
        threads = all_threads(self.context)
        output = output_of(self.context, _NAME, self._command(threads, False), folder, threads)
        (folder / "reference").write_text(output, "utf-8")

    def _with_our_run(self, script: Iterable[str]) -> list[str]:
        benchmark = self._benchmark
        return [
            *(line for line in script if line.split()[:1] != ["run"]),
            f"replicate {benchmark.copies}" if benchmark.copies and self.context.real else "",
            f"thermo_style custom step {benchmark.terms}",
            "thermo_modify line one format float %.10g flush yes",
            f"thermo {self._steps // 2}",
            f"run {self._steps}\n",
        ]


def _inputs(context: ProgramContext, code: Code) -> list[Path]:
    if context.programs.lammps_inputs is None:
        raise CannotRunError(
            f"the path of LAMMPS's input files is not set; {how_to_get('lammps_inputs')}"
        )
    folder = Path(os.path.expanduser(context.programs.lammps_inputs)).absolute()  # noqa: PTH111
    return [folder / name for name in APPLICATIONS[code].inputs]


def _energies(output: str, steps: int) -> dict[int, Energies]:
    """Parse the table of energies by step, skipping any warnings between its rows."""
    table, found = _TABLE.search(output), {}
    names = table[1].split() if table else []
    for row in table[2].splitlines() if table else ():
        step, *values = row.split() or [""]
        try:
            found[int(step)] = dict(zip(names, map(float, values), strict=True))
        except ValueError:
            continue
    if not found.keys() >= {0, steps}:
        raise CannotRunError("LAMMPS printed no table of energies that can be read")
    return dict(found)
