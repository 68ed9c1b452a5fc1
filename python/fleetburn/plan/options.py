"""From a user's options to a plan. The command line, the API and the playbook all come here."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from ..errors import UsageError
from . import values
from .model import Plan
from .profile import load_profile, precision
from .simulation_file import load_simulation

_PARSERS: Mapping[str, values.Parser[Any]] = {
    "profile": load_profile,
    "duration": values.duration,
    "precision": precision,
    "gpus": values.gpu_list,
    "expect_gpus": values.integer(1, values.MAX_GPUS),
    "hang_timeout": values.duration,
    "flip_bit": values.gpu_index,
    "simulate": lambda value: None if values.word(value) == "false" else load_simulation(value),
}
OPTIONS = tuple(_PARSERS)


def make_plan(options: Mapping[str, Any], label: Callable[[str], str] = str) -> Plan:
    """`label` turns an option's name into the one that the user knows, for errors."""
    given = {
        name: values.named(label(name), _PARSERS[name], value)
        for name, value in options.items()
        if not values.is_unset(value)
    }
    profile = given.get("profile") or load_profile("quick")
    planned_s = sum(stage.duration_s for stage in profile.stages)
    total_s = given.get("duration", planned_s)
    if total_s > values.MAX_DURATION_S:
        raise UsageError(f"{label('profile')}: its stages last over 30 days in all")
    stages = tuple(
        replace(
            stage,
            duration_s=stage.duration_s * total_s / planned_s,
            precision=given.get("precision", stage.precision),
        )
        for stage in profile.stages
    )
    shortest_s = min(stage.duration_s for stage in stages)
    if round(shortest_s, 6) < 1:
        raise UsageError(
            f"{label('duration')}: a stage would get under 1 s; "
            f"give this profile at least {total_s / shortest_s:.0f} s"
        )
    plan = Plan(
        profile.name,
        stages,
        gpus=given.get("gpus"),
        expect_gpus=given.get("expect_gpus"),
        hang_timeout_s=given.get("hang_timeout", Plan.hang_timeout_s),
        flip_bit=given.get("flip_bit"),
        simulation=given.get("simulate"),
    )
    if plan.flip_bit is not None and plan.gpus and plan.flip_bit not in plan.gpus:
        raise UsageError(f"{label('flip_bit')}: GPU {plan.flip_bit} is not in {label('gpus')}")
    return plan
