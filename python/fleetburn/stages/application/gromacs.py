"""Runs the application GMS: GROMACS, with its non-bonded and PME work on the GPU.

The CPU recomputes the energies of each run's first and last positions. In a generated box, the
conserved energy also checks the forces of all the steps in between.
"""

import math
import os
import re
from collections.abc import Generator
from pathlib import Path

from ...backends.device import CannotRunError
from ..base import Work
from ..external.context import ProgramContext, file_digest, find_program
from ..external.failures import failure, output_of, run_on_cpu
from ..external.process import Process, all_threads
from ..external.runs import ProgramRun, ProgramStage, parse_rate
from . import water
from .definition import ApplicationSpec, how_to_get
from .energies import Tolerance, disagreement, require_finite
from .gromacs_log import Frame, Log, read_log
from .shared_inputs import make_once

_NAME = "GROMACS"
_DRIFT_PER_PS, _FLUCTUATION = 0.0005, 0.02  # in kJ/mol per atom; see docs/performance.md
_LONGEST_RUN_S, _SHORTEST_RUN_S, _SIMULATED_RUN_S = 60.0, 2.0, 0.2
_ONLY_CPU = ("-nb", "cpu", "-pme", "cpu", "-nsteps", "0", "-noconfout", "-deffnm", "cpu")
# Without these, a signal to the whole process group makes GROMACS exit as if it had crashed.
_IGNORE_SIGNALS = {"GMX_NO_TERM": "1", "GMX_NO_INT": "1"}


class GromacsStage(ProgramStage):
    def __init__(self, spec: ApplicationSpec, context: ProgramContext) -> None:
        super().__init__(context)
        self._gmx = find_program(context.programs.gromacs or "gmx", how_to_get("gromacs"))
        self._generated = spec.file is None
        about = output_of(context, _NAME, [self._gmx, "--version"], context.scratch)
        library = f"{_NAME} {_fact(about, 'GROMACS version')}"
        if context.real and (support := _fact(about, "GPU support")) not in ("CUDA", "SYCL"):
            raise CannotRunError(
                f"{self._gmx} is not built for CUDA (GPU support: {support}), and would run on "
                f"the CPU; {how_to_get('gromacs')}"
            )
        has_thread_mpi = _fact(about, "MPI library") == "thread_mpi"
        self._one_rank = ["-ntmpi", "1"] if has_thread_mpi else []
        if spec.file:
            self._tpr = Path(os.path.expanduser(spec.file))  # noqa: PTH111 - Path's may raise
            what = f"input {file_digest(self._tpr)}"
        else:
            atoms = (spec.scale or 0) if context.real else 0
            box = make_once(context.scratch, ("water", atoms), lambda to: self._make_box(atoms, to))
            self._tpr, what = box / water.TPR, "water"
        start = make_once(context.scratch, ("start", self._tpr), self._compute_start)
        self._start = read_log(start / "cpu.log")
        require_finite(_NAME, self._start.first.potentials)
        atoms = self._start.atoms
        settings = f"{atoms} atoms of {what}, {library}, {context.cpu_settings}"
        self.workload = context.workload(spec, settings, library, noisy=spec.noisy is not False)

    def command(self, seconds: float) -> list[str]:
        """Build the timed command. GROMACS stops at 99% of -maxh, and times the second half."""
        where = "gpu" if self.context.real else "cpu"
        limits = ["-nsteps", "-1", "-maxh", f"{seconds / 3600 / 0.98:.8f}"]
        if self._start.first.step == 0:  # from a later step, it would print a negative rate
            limits.append("-resethway")
        return self._mdrun(self.context.threads, "-nb", where, "-pme", where, *limits, "-v")

    def run_once(self, seconds: float, folder: Path) -> ProgramRun:
        share_s = seconds / max(1, math.ceil(seconds / _LONGEST_RUN_S))
        run_s = max(share_s, _SHORTEST_RUN_S if self.context.real else _SIMULATED_RUN_S)
        yield from self._simulate(run_s, folder)
        log = read_log(folder / "md.log")
        if self.context.real and log.left_on_cpu:
            work = " and ".join(log.left_on_cpu)
            raise CannotRunError(f"GROMACS's log does not show its {work} work on the GPU")
        rate = parse_rate(_NAME, log.ns_per_day)
        if log.last.step <= log.first.step:
            raise CannotRunError("GROMACS's log has no energies after its first step")
        fault = self._against(log.first, self._start, all_threads(self.context)) or self._drift(log)
        yield self.result(fault or (yield from self._check_end(log, folder)), rate)

    @property
    def _is_stable(self) -> bool:
        """Return False until the operator's own system has run once, since it may be unstable."""
        return self._generated or self.checked > 0

    def _simulate(self, seconds: float, folder: Path) -> ProgramRun:
        stepping, command = False, self.command(seconds)
        with Process.on_gpu(self.context, _NAME, command, folder, _IGNORE_SIGNALS) as process:
            for event in process.follow():
                if isinstance(event, Work):
                    yield event if stepping else Work()
                elif event.startswith("starting mdrun"):
                    stepping = True
                elif event.startswith("step "):  # every 100 steps, which is slow in a large system
                    size_factor = max(1, self._start.atoms / 5e5)
                    process.silence_s = self.context.hang_timeout_s * size_factor
        if process.status:
            raise failure(process, stepping and self._is_stable)
        if not stepping:
            raise CannotRunError("GROMACS ended without starting its simulation")

    def _check_end(self, log: Log, folder: Path) -> Generator[Work, None, str | None]:
        if not all(map(math.isfinite, log.last.terms.values())):
            fault = f"at step {log.last.step}, its energies are not finite"
            if self._is_stable:
                return fault
            raise CannotRunError(f"{fault}; the system may be unstable")
        context, threads = self.context, self.context.threads
        command = self._mdrun(threads, *_ONLY_CPU, "-cpi", "state.cpt", "-noappend")
        yield from run_on_cpu(context, _NAME, command, folder, threads, own_cpus=True)
        return self._against(log.last, read_log(folder / "cpu.part0002.log"), threads)

    def _against(self, found: Frame, on_cpu: Log, threads: int) -> str | None:
        expected, allowed = on_cpu.first, tolerance(on_cpu.atoms, threads)
        if found.step != expected.step:
            raise CannotRunError(f"the CPU checked step {expected.step}, not {found.step}")
        return disagreement(
            found.step, found.terms, expected.potentials, allowed, self.context.inject_fault
        )

    def _drift(self, log: Log) -> str | None:
        """Check the conserved energy of a generated box. An operator's input may not have one."""
        if not self._generated:
            return None
        before, after = (frame.terms.get("Conserved En.") for frame in (log.first, log.last))
        if before is None or after is None:
            raise CannotRunError("GROMACS's log has no conserved energy")
        time_ps = log.last.time_ps - log.first.time_ps
        moved, allowed = abs(after - before) / log.atoms, _FLUCTUATION + _DRIFT_PER_PS * time_ps
        if moved <= allowed:
            return None
        return (
            f"in {time_ps:g} ps its conserved energy moved by {moved:.2g} kJ/mol an atom; "
            f"it may move by {allowed:.2g}"
        )

    def _mdrun(self, threads: int, *options: str) -> list[str]:
        mdrun = [self._gmx, "-quiet", "mdrun", "-s", str(self._tpr), "-notunepme"]
        return [*mdrun, *self._one_rank, "-ntomp", str(threads), "-pin", "off", *options]

    def _make_box(self, atoms: int, folder: Path) -> None:
        def gmx(tool: str, *options: str) -> None:
            output_of(self.context, f"gmx {tool}", [self._gmx, "-quiet", tool, *options], folder)

        water.make_water(atoms, self.context.real and atoms >= 20_000, folder, gmx)

    def _compute_start(self, folder: Path) -> None:
        threads = all_threads(self.context)
        output_of(self.context, _NAME, self._mdrun(threads, *_ONLY_CPU), folder, threads)


def tolerance(atoms: int, threads: int) -> Tolerance:
    """Allow for the CPU's own error: each thread sums its atoms' energies in one 32-bit float."""
    return Tolerance(of_term=2e-4 + 2**-25 * atoms / threads, of_largest=2e-5)


def _fact(about: str, name: str) -> str:
    if found := re.search(rf"^{name}: +(\S+)", about, re.MULTILINE):
        return found[1][:40]
    raise CannotRunError(f"`gmx --version` names no {name}, so it is not GROMACS")
