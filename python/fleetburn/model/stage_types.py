"""Lists the stage types, and finds the type of a stage by its name."""

import functools
import os
import pkgutil

from .stage import StageSpec

# They are imported by name and on first use, since their definitions import this package.
_BUILT_IN = (
    "gemm.definition:GemmSpec",
    "compute.definition:ComputeSpec",
    "units.definition:UnitsSpec",
    "memory.definition:MemorySpec",
    "links.definition:LinkSpec",
    "collective.definition:CollectiveSpec",
    "pulse.definition:PulseSpec",
    "probe.definition:ProbeSpec",
    "cpu.definition:CpuSpec",
    "ram.definition:RamSpec",
    "disk.definition:DiskSpec",
    "combined.definition:CombinedSpec",
    "application.definition:ApplicationSpec",
    "program.definition:ProgramSpec",
)
_STAGES = f"{__package__.rpartition('.')[0]}.stages"  # the package's name is longer in Ansible


@functools.cache
def stage_types() -> tuple[type[StageSpec], ...]:
    """Return the built-in types, and those that FLEETBURN_STAGE_TYPES lists as MODULE:CLASS.

    Workers inherit the variable, so a stage under development can live outside the package.
    """
    outside = os.environ.get("FLEETBURN_STAGE_TYPES", "").split()
    return tuple(map(pkgutil.resolve_name, [*(f"{_STAGES}.{n}" for n in _BUILT_IN), *outside]))


@functools.lru_cache(maxsize=4096)
def stage_type_of(name: str) -> type[StageSpec]:
    """Return the type of the stage with that name, or the base class for an unknown name."""
    return next((each for each in stage_types() if each.has_name(name)), StageSpec)


def is_application_name(name: str) -> bool:
    return stage_type_of(name).is_application


def is_newer_than_first_release(name: str) -> bool:
    """Return True if the built-in profiles lacked this stage in the first release."""
    return StageSpec.profile_kind_of(name) in ("collective", "units", "LLM")


def stage_names() -> list[str]:
    """Return the names of all stages but the applications, whose names follow from their inputs."""
    return [spec.stage_name() for each in stage_types() for spec in each.each_variant()]


def rate_names() -> list[str]:
    """Return those of `stage_names` whose stages have a rate."""
    return [s.stage_name() for each in stage_types() for s in each.each_variant() if s.rate_unit]
