"""Decides what the role installs for application stages, and what the host must already have."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from ...model.plan import Plan
from ...stages.application.definition import how_to_get
from . import payload
from .settings import RuntimeSettings


@dataclass(frozen=True)
class WantedApplications:
    scipy: bool = False
    pytorch: bool = False
    programs: dict[str, str] = field(default_factory=dict)  # conda packages, by field of Programs


@dataclass(frozen=True)
class Prerequisite:
    """Tells the `prerequisites` module what to look for on the host."""

    title: str
    path: str | None  # None if no variable names it; a program may be a name on the PATH
    advice: str
    program: bool = False
    package: str | None = None  # the program is a Python that must have this package


def wanted_for(plan: Plan, runtime: RuntimeSettings) -> WantedApplications:
    """Return what the stages need and no variable names, if burnin_runtime_applications is on."""
    needed = {stage.requirement for stage in plan.stages} if runtime.applications else set()
    named, programs = plan.programs, {}
    if "gromacs" in needed and not named.gromacs:
        programs["gromacs"] = payload.conda("gromacs-cpu" if plan.simulation else "gromacs-cuda")
    if "lammps" in needed and not named.lammps_inputs:
        programs["lammps_inputs"] = ""
    if "lammps" in needed and not named.lammps:
        programs["lammps"] = _lammps_packages(plan, runtime)
    return WantedApplications(
        "scipy" in needed, "pytorch" in needed and not named.pytorch, programs
    )


def _lammps_packages(plan: Plan, runtime: RuntimeSettings) -> str:
    if plan.simulation:
        return payload.conda("lammps-cpu")
    if runtime.kokkos_arch:
        return payload.conda("lammps-toolchain", "lammps-kokkos")
    return payload.conda("lammps-toolchain")


def kokkos_warning(plan: Plan, runtime: RuntimeSettings) -> str | None:
    """Return a warning if a Kokkos variable is set, but LAMMPS will not be built with Kokkos."""
    runs_lammps = any(stage.requirement == "lammps" for stage in plan.stages)
    if not (runs_lammps and (runtime.kokkos_arch or runtime.kokkos_source)):
        return None
    if runtime.kokkos_arch and "lammps" in wanted_for(plan, runtime).programs:
        return None
    return (
        "LAMMPS is not built with Kokkos: that needs burnin_runtime_kokkos_arch and "
        "burnin_runtime_applications=true, and no burnin_runtime_lammps"
    )


def prerequisites(plan: Plan, runtime: RuntimeSettings) -> list[Prerequisite]:
    return list(dict.fromkeys([*_not_installed(plan, runtime), *_named_in_stages(plan)]))


def _not_installed(plan: Plan, runtime: RuntimeSettings) -> Iterator[Prerequisite]:
    needed = {stage.requirement for stage in plan.stages}
    wanted, named = wanted_for(plan, runtime), plan.programs
    if "gromacs" in needed and "gromacs" not in wanted.programs:
        yield Prerequisite("GROMACS", named.gromacs or "gmx", how_to_get("gromacs"), program=True)
    if "lammps" in needed and "lammps" not in wanted.programs:
        yield Prerequisite("LAMMPS", named.lammps or "lmp", how_to_get("lammps"), program=True)
    if "lammps" in needed and "lammps_inputs" not in wanted.programs:
        for name in (name for stage in plan.stages for name in stage.source_inputs):
            path = named.lammps_inputs and f"{named.lammps_inputs}/{name}"
            yield Prerequisite("LAMMPS's source", path, how_to_get("lammps_inputs"))
    if "pytorch" in needed and not wanted.pytorch:
        python = named.pytorch or runtime.python
        yield Prerequisite("PyTorch", python, how_to_get("pytorch"), program=True, package="torch")
    if "scipy" in needed and (runtime.python or not wanted.scipy):
        advice = "install it there" if runtime.python else "set burnin_runtime_applications=true"
        yield Prerequisite("SciPy", runtime.python, advice, program=True, package="scipy")


def _named_in_stages(plan: Plan) -> Iterator[Prerequisite]:
    advice = "check its path in the profile"
    for stage in plan.stages:
        if stage.operator_command:
            yield Prerequisite(stage.stage_name(), stage.operator_command[0], advice, program=True)
        elif stage.input_file:
            yield Prerequisite(stage.stage_name(), stage.input_file, advice)
