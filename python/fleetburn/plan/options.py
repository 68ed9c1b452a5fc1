"""Turns a user's options into a plan, for the command line, the API and the playbook alike."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from ..errors import UsageError
from ..model.fabric import FabricPlan
from ..model.memory_amount import memory_amount
from ..model.plan import Plan, Programs, Since
from ..model.processes import base_name
from ..model.stage import StageSpec, scaled, total_seconds
from ..model.stage_types import stage_types
from ..parsing import values
from ..stages.gemm.definition import GemmSpec, matrix_size
from ..stages.host_load import HostLoadSpec
from .expectations import EXPECTATIONS, expected_from
from .fabric_options import FABRIC_PARSERS, FABRIC_PROFILE, names_the_fabric, with_options
from .profile import Profile, load_profile
from .simulation_file import load_simulation
from .stage_entries import stage_word

ONLY_BETWEEN_HOSTS = "the fabric is tested between hosts, by the playbook fleetburn.gpu.fabric"


def _process_name(value: Any) -> str:
    return base_name(values.label(value)) or values.refuse(value, "the name of a program")


def _profile(value: Any) -> Profile:
    if names_the_fabric(value):
        raise UsageError(ONLY_BETWEEN_HOSTS)
    return load_profile(value)


def _ports(value: Any) -> tuple[str, ...]:
    """Keep the order and the letter case: the kernel has names such as ibP257p0s0."""
    listed = re.findall(r"[^\s,'\"\[\]]+", value) if isinstance(value, str) else value
    return tuple(dict.fromkeys(values.several(_port)(listed)))


def _port(value: Any) -> str:
    name = str(value).strip()
    if not re.fullmatch(r"[A-Za-z][\w.-]{0,62}(:[0-9]{1,3})?", name) or not isinstance(value, str):
        values.refuse(value, "the name of an RDMA port, such as mlx5_0 or mlx5_0:2")
    return name.removesuffix(":1")  # a device's first port has the device's own name


def _folder_on_host(value: Any) -> str:
    """Refuse a relative path, whose starting point would depend on how the burn was started."""
    path = values.any_text(value).strip()
    if not (path.startswith(("/", "~")) or PurePath(path).is_absolute()) or "\0" in path:
        values.refuse(value, "a folder's full path on the host; begin it with / or ~")
    return path


def _since(value: Any) -> Since:
    if values.word(value) == "boot":
        return Since()
    try:
        return Since(values.duration(value))
    except UsageError:
        values.refuse(value, "boot, or a duration from 1 s to 30 days, such as 10m or 1h")


PROGRAMS = tuple(vars(Programs()))
_PARSERS: Mapping[str, values.Parser[Any]] = {
    "profile": _profile,
    "duration": values.duration,
    "stages": values.several(stage_word),
    "precision": GemmSpec.parse_variant,
    "size": matrix_size,
    "memory": memory_amount,
    "gpus": values.gpu_list,
    "expect_gpus": values.integer(1, values.MAX_GPUS),
    **EXPECTATIONS,
    "stop_temperature": values.number(30, 120, "c"),
    "rack": values.label,
    "switch": values.label,
    "ports": _ports,
    "shared_gpu_ranks": values.integer(1, 8),
    "allow_processes": lambda value: (
        () if value in ([], ()) else values.several(_process_name)(value)
    ),
    "disk_dir": _folder_on_host,
    "since": _since,
    "allow_busy": values.boolean,
    "hang_timeout": values.duration,
    "flip_bit": values.gpu_index,
    "nvml_lib_path": values.any_text,
    **dict.fromkeys(PROGRAMS, values.any_text),
    "simulate": lambda value: None if values.word(value) == "false" else load_simulation(value),
}
OPTIONS = tuple(_PARSERS)

# The options that replace a key of every stage that has it.
STAGE_OPTIONS = ("precision", "size", "memory")


def make_plan(options: Mapping[str, Any], label: Callable[[str], str] = str) -> Plan:
    """Parse the options. `label` gives an option's name as the user knows it, for errors."""
    given = parse_options(options, label)
    # Only a check takes these, so `plan_of` leaves them out of a burn's plan.
    return replace(
        plan_of(given, label), since=given.get("since"), allow_busy=given.get("allow_busy", False)
    )


def parse_options(options: Mapping[str, Any], label: Callable[[str], str]) -> dict[str, Any]:
    """Return the parsed value of each option that is set."""
    parsers = {**_PARSERS, **FABRIC_PARSERS}
    return {
        name: values.named(label(name), parsers[name], value)
        for name, value in options.items()
        if not values.is_unset(value)
    }


def shaped_stages(
    profile: Profile, given: Mapping[str, Any], label: Callable[[str], str]
) -> tuple[StageSpec, ...]:
    """Select, change and scale the profile's stages as the parsed options say."""
    total_s = given.get("duration", total_seconds(profile.stages))
    stages = profile.stages
    if "stages" in given:
        stages = values.named(
            label("stages"), lambda names: _selected(names, profile), given["stages"]
        )
    for name in STAGE_OPTIONS:
        if name in given and not any(_takes(stage, name) for stage in stages):
            raise UsageError(f"{label(name)}: no stage of this run has such a setting")
    stages = tuple(_changed(stage, given) for stage in stages)
    if "precision" in given:
        stages = _joined(stages)
    return scaled(stages, total_s)


def plan_of(given: Mapping[str, Any], label: Callable[[str], str]) -> Plan:
    profile = given.get("profile") or default_profile(given.get("stages", ()))
    if given.get("duration", total_seconds(profile.stages)) > values.MAX_DURATION_S:
        raise UsageError(f"{label('profile')}: its stages last over 30 days in all")
    return _completed(Plan(profile.name, shaped_stages(profile, given, label)), given, label)


def fabric_plan_of(given: Mapping[str, Any], label: Callable[[str], str]) -> Plan:
    return _completed(
        Plan(FABRIC_PROFILE, (), fabric=with_options(FabricPlan(), given)), given, label
    )


def _completed(load: Plan, given: Mapping[str, Any], label: Callable[[str], str]) -> Plan:
    """Add the options that apply to any load."""
    plan = replace(
        load,
        gpus=given.get("gpus"),
        expect_gpus=given.get("expect_gpus"),
        hang_timeout_s=given.get("hang_timeout", Plan.hang_timeout_s),
        flip_bit=given.get("flip_bit"),
        simulation=given.get("simulate"),
        nvml_lib_path=given.get("nvml_lib_path"),
        expected=expected_from(given),
        stop_temperature_c=given.get("stop_temperature"),
        programs=Programs(**{name: given.get(name) for name in PROGRAMS}),
        rack=given.get("rack"),
        allow_processes=given.get("allow_processes", ()),
        switch=given.get("switch"),
        ports=given.get("ports"),
        shared_gpu_ranks=given.get("shared_gpu_ranks"),
        disk_dir=given.get("disk_dir"),
    )
    refuse_useless_flip(plan, label)
    _refuse_missing_options(plan, label)
    return plan


def _refuse_missing_options(plan: Plan, label: Callable[[str], str]) -> None:
    for load in (load for stage in plan.stages for load in stage.host_loads):
        if isinstance(load, HostLoadSpec) and (option := load.missing_option(plan)):
            raise UsageError(f"the stage {load.kind} needs {label(option)}")


def refuse_useless_flip(plan: Plan, label: Callable[[str], str]) -> None:
    if plan.flip_bit is not None and plan.gpus and plan.flip_bit not in plan.gpus:
        raise UsageError(f"{label('flip_bit')}: GPU {plan.flip_bit} is not in {label('gpus')}")
    only_programs = plan.stages and all(stage.operator_command for stage in plan.stages)
    if plan.flip_bit is not None and only_programs:
        raise UsageError(f"{label('flip_bit')}: it cannot alter the results of your own programs")


def default_profile(wanted: tuple[str, ...]) -> Profile:
    """Return the built-in profile that has all the stages that `--stages` selects."""
    names = {
        each.default_profile
        for each in stage_types()
        for name in wanted
        if name in each.selectors() or each.has_name(name)
    }
    profiles = [load_profile(name) for name in sorted(names or {"quick"})]
    for profile in profiles:
        words = {word for stage in profile.stages for word in stage.selected_by()}
        if len(profiles) == 1 or words.issuperset(wanted):
            return profile
    raise UsageError(
        f"no built-in profile has all of the stages {', '.join(wanted)}; "
        "run them one after another, or list them in a profile file"
    )


def _selected(wanted: tuple[str, ...], profile: Profile) -> tuple[StageSpec, ...]:
    for name in wanted:
        if not any(name in stage.selected_by() for stage in profile.stages):
            has = ", ".join(dict.fromkeys(stage.stage_name() for stage in profile.stages))
            raise UsageError(
                f"the profile {profile.name} has no stage {name}; it has {has}. "
                "To run other stages, name them without a profile"
            )
    chosen = (stage.when_selected() for stage in profile.stages if stage.selected_by() & {*wanted})
    return tuple(stage.when_named() if stage.stage_name() in wanted else stage for stage in chosen)


def _takes(stage: StageSpec, option: str) -> bool:
    """These options are about GPUs. The `size` of `ram` or `disk` is not that of a matrix."""
    return stage.scope != "host" and hasattr(stage, option)


def _changed(stage: StageSpec, given: Mapping[str, Any]) -> StageSpec:
    changes = {name: given[name] for name in STAGE_OPTIONS if name in given and _takes(stage, name)}
    if "precision" in changes:
        changes["required"] = True
    return replace(stage, **changes)


def _joined(stages: tuple[StageSpec, ...]) -> tuple[StageSpec, ...]:
    """Merge consecutive stages that `--precision` has made equal."""
    joined: list[StageSpec] = []
    for stage in stages:
        if joined and replace(joined[-1], duration_s=stage.duration_s) == stage:
            stage = replace(stage, duration_s=stage.duration_s + joined.pop().duration_s)
        joined.append(stage)
    return tuple(joined)
