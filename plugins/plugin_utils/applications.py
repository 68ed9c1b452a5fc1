"""What the role installs for a host's application stages."""

from dataclasses import dataclass, field

from ...python.fleetburn.plan.applications import needs
from ...python.fleetburn.plan.model import Plan
from . import payload
from .runtime_settings import RuntimeSettings


@dataclass(frozen=True)
class Wanted:
    scipy: bool = False
    pytorch: bool = False
    # By their names in Programs, each with its conda packages.
    programs: dict[str, str] = field(default_factory=dict)


def wanted_for(plan: Plan, runtime: RuntimeSettings) -> Wanted:
    """What the stages need and the site has not named, if it asks for any."""
    needed = needs(plan.stages) if runtime.applications else set()
    named, programs = plan.programs, {}
    if "gromacs" in needed and not named.gromacs:
        programs["gromacs"] = payload.conda("gromacs-cpu" if plan.simulation else "gromacs-cuda")
    if "lammps" in needed and not named.lammps_inputs:
        programs["lammps_inputs"] = ""
    if "lammps" in needed and not named.lammps:
        programs["lammps"] = payload.conda("lammps-cpu" if plan.simulation else "lammps-toolchain")
    return Wanted("scipy" in needed, "pytorch" in needed and not named.pytorch, programs)
