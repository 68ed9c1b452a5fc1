"""Chooses the code that runs an application."""

from ...backends.hardware import HardwareError
from ..base import Stage
from ..external.context import ProgramContext
from ..external.process import TimedOutError
from .definition import ApplicationSpec
from .gromacs import GromacsStage
from .lammps import LammpsStage
from .search.runner import SearchFactory
from .training import TrainingStage

Factory = SearchFactory  # every other application starts a program
_STAGES = {"gromacs": GromacsStage, "lammps": LammpsStage, "pytorch": TrainingStage}


def program_stage(spec: ApplicationSpec, context: ProgramContext) -> Stage:
    try:
        return _STAGES[spec.requirement](spec, context)
    except TimedOutError as error:
        raise HardwareError("hang", str(error)) from None
