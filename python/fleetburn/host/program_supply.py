"""Makes the stages of a worker that only starts programs.

It never opens CUDA itself, so that each program has the GPU and its memory to itself.
"""

import signal
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from ..engines import CannotRunError
from ..hardware import HardwareError
from ..numerics.precision import Array
from ..plan.applications import APPLICATIONS, Need
from ..plan.fit import first_runnable
from ..plan.model import ApplicationSpec, ProgramSpec
from ..stages.applications.gromacs import GromacsStage
from ..stages.applications.lammps import LammpsStage
from ..stages.applications.process import TimedOutError
from ..stages.applications.program import OwnProgramStage
from ..stages.applications.rehearsal import Rehearsal
from ..stages.applications.seat import Seat
from ..stages.applications.training import TrainingStage
from ..stages.base import Stage
from .backends import simulated_silicon
from .protocol import Assignment

_STAGES: dict[Need, Callable[[ApplicationSpec, Seat], Stage]] = {
    "gromacs": GromacsStage,
    "lammps": LammpsStage,
    "pytorch": TrainingStage,
}


class ProgramSupply:
    def __init__(
        self, assignment: Assignment, patiently: Callable[[], AbstractContextManager[None]]
    ) -> None:
        self._assignment, self._patiently = assignment, patiently
        self._silicon = simulated_silicon(assignment)
        self._flips = False
        for number in (signal.SIGINT, signal.SIGTERM):  # programs would inherit SIG_IGN
            signal.signal(number, lambda *_: None)

    def stage(self, position: int, peer: int | None) -> Stage:
        given, silicon = self._assignment, self._silicon
        plan, spec = given.plan, given.plan.stages[position]
        assert isinstance(spec, ApplicationSpec | ProgramSpec)
        if not given.scratch:
            raise CannotRunError("the applications need Linux, and a folder for temporary files")
        first = first_runnable(plan.stages, given.gpu.capability, given.gpu_count)
        self._flips = plan.flip_bit == given.gpu.index and position == first
        seat = Seat(
            gpu=given.gpu,
            real=silicon is None,
            cpus=given.cpus,
            scratch=Path(given.scratch),
            programs=plan.programs,
            hang_timeout_s=plan.hang_timeout_s,
            tamper=self._tamper,
        )
        with self._patiently():
            stage = _stage(spec, seat)
        if silicon is None:
            return stage
        silicon.begin(spec, peer)
        return Rehearsal(stage, silicon, own_rate=isinstance(spec, ProgramSpec))

    def _tamper(self, words: Array) -> None:
        if self._flips:
            words[0] ^= 1
            self._flips = False
        if self._silicon:
            self._silicon.corrupt(words)


def _stage(spec: ApplicationSpec | ProgramSpec, seat: Seat) -> Stage:
    if isinstance(spec, ProgramSpec):
        return OwnProgramStage(spec, seat)
    try:
        return _STAGES[APPLICATIONS[spec.code].needs](spec, seat)
    except TimedOutError as error:
        raise HardwareError("hang", str(error)) from None
