"""Chooses the code that runs an application."""

from ..base import Stage
from ..external.context import ProgramContext
from .definition import ApplicationSpec
from .gromacs import GromacsStage
from .lammps.runner import lammps_stage
from .search.runner import SearchFactory
from .training import TrainingStage

Factory = SearchFactory  # every other application starts a program
_STAGES = {"gromacs": GromacsStage, "lammps": lammps_stage, "pytorch": TrainingStage}


def program_stage(spec: ApplicationSpec, context: ProgramContext) -> Stage:
    return _STAGES[spec.requirement](spec, context)
