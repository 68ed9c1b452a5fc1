"""The `burnin_*` variables, checked and typed. The roles' argument_specs.yml document them."""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from ...python.fleetburn.errors import UsageError
from ...python.fleetburn.evidence import BUG_REPORT_TIMEOUT_S
from ...python.fleetburn.plan import values
from ...python.fleetburn.plan.model import Plan
from ...python.fleetburn.plan.options import OPTIONS, make_plan
from ...python.fleetburn.verdict.limits import Limits, limit_changes


@dataclass(frozen=True)
class Settings:
    plan: Plan
    limits: Limits
    state_dir: str | None = None
    start_lead: float | None = None
    poll_interval: float | None = None
    host_timeout: float = 120
    runtime_python: str | None = None
    runtime_cuda: int = 12
    runtime_pip_args: tuple[str, ...] = ()
    report_dir: str | None = None
    report_fail_hosts: bool = True
    report_bug_report_timeout: float = BUG_REPORT_TIMEOUT_S


def _path(value: Any) -> str:
    return str(value) if isinstance(value, str) else values.refuse(value, "a path")


def _host_path(value: Any) -> str:
    """Where a relative one would start depends on the connection."""
    if not _path(value).startswith(("/", "~", "$")):
        values.refuse(value, "a full path on the host; begin it with / or ~")
    return str(value)


def _program(value: Any) -> str:
    return _host_path(value) if "/" in _path(value) else str(value)


def _arguments(value: Any) -> tuple[str, ...]:
    try:
        return tuple(
            map(str, value if isinstance(value, list | tuple) else shlex.split(str(value)))
        )
    except ValueError as error:
        raise UsageError(str(error)) from None


_PARSERS: Mapping[str, values.Parser[Any]] = {
    "state_dir": _host_path,
    "start_lead": values.duration_or_zero,
    "poll_interval": values.duration_or_zero,
    "host_timeout": values.duration_or_zero,
    "runtime_python": _program,
    "runtime_cuda": values.integer(12, 13),
    "runtime_pip_args": _arguments,
    "report_dir": _path,
    "report_fail_hosts": values.boolean,
    "report_bug_report_timeout": values.duration_or_zero,
}
_LIMITS = ("report_limits", "report_tolerance", "report_tolerate_software_throttling")
_PREFIX = "burnin_"
VARIABLES = tuple(_PREFIX + name for name in (*OPTIONS, *_PARSERS, *_LIMITS))
_OTHERS = ("burnin_hosts", "burnin_result", "burnin_fleet")  # the playbook's own


def read_settings(variables: Mapping[str, Any], template: Callable[[Any], Any]) -> Settings:
    for name in map(str, variables):
        if name.lower().startswith(_PREFIX) and name not in (*VARIABLES, *_OTHERS):
            hint = values.suggestion(name.lower(), (*VARIABLES, "burnin_hosts"))
            raise UsageError(f"{name} is not a variable of fleetburn; {hint}")

    def value(name: str) -> Any:
        return template(variables.get(_PREFIX + name))

    plan = make_plan({name: value(name) for name in OPTIONS}, lambda name: _PREFIX + name)
    limits, tolerance, tolerate = map(value, _LIMITS)
    changes = limit_changes(limits, tolerance, tolerate, lambda name: f"{_PREFIX}report_{name}")
    others = {
        name: values.named(_PREFIX + name, parse, given)
        for name, parse in _PARSERS.items()
        if not values.is_unset(given := value(name))
    }
    return Settings(plan, Limits(**changes), **others)
