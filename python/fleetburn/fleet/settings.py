"""Reads and checks the `burnin_*` variables. The roles' argument_specs.yml document them."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

from ..errors import UsageError
from ..model.evidence import BUG_REPORT_TIMEOUT_S
from ..model.limits import Limits
from ..model.plan import Plan
from ..parsing import values
from ..plan.fabric_options import FABRIC_PARSERS, names_the_fabric
from ..plan.limits import limit_changes
from ..plan.options import OPTIONS, fabric_plan_of, parse_options, plan_of
from ..plan.overrides import SHAPING, GivenOptions
from . import paths
from .runtime.settings import PROGRAM_PARSERS, RUNTIME_PARSERS, RuntimeSettings
from .schedulers.interface import SchedulerSettings
from .schedulers.kubernetes.scheduler import KUBERNETES_PARSERS, KubernetesSettings
from .schedulers.slurm import SLURM_PARSERS, SlurmSettings
from .variables import Parsers, Template, Variables, parsed, refuse_unknown

NO_RUN = "false"  # the value of `report_fleet` or `report_baseline` that turns it off
_KUBERNETES = "kubernetes_"  # also in `Settings.given`, where Slurm's fields have no prefix


@dataclass(frozen=True)
class Settings:
    """Holds one host's variables. It is stored in the run's .jobs/."""

    plan: Plan
    limits: Limits
    runtime: RuntimeSettings
    slurm: SlurmSettings
    given: tuple[str, ...]  # which fields of `limits` and the schedulers the operator set
    state_dir: str | None = None
    restart: bool = False
    install_driver: bool = False
    ramp_hosts: int = 16
    ramp_interval: float | None = None
    prometheus_dir: str | None = None
    start_lead: float | None = None
    poll_interval: float | None = None
    host_timeout: float = 120
    report_dir: str | None = None
    report_fleet: str | None = None
    report_fail_hosts: bool = True
    report_bug_report_timeout: float = BUG_REPORT_TIMEOUT_S
    report_baseline: str | None = None
    options: GivenOptions = field(default=GivenOptions(), compare=False)  # those that made `plan`
    fabric_port: int | None = None  # None: any that is free
    ignored: tuple[str, ...] = ()  # the variables of a burn that a fabric test has set aside
    idle_only: bool = False  # burn only a node that its scheduler shows as idle
    max_hosts: int | None = None  # the most hosts that burn at a time
    kubernetes: KubernetesSettings = field(default_factory=KubernetesSettings)
    upgrade_baseline: str | None = None  # an upgrade's burns keep no baseline in their own folder

    @property
    def limit_changes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self.limits).items() if name in self.given}

    @property
    def scheduler(self) -> SchedulerSettings:
        return scheduler_in_use(self.slurm, self.kubernetes)

    def without_secrets(self) -> "Settings":
        """Return the settings as they may be saved or shown. Only the installer needs more."""
        return replace(self, runtime=self.runtime.without_sources())


def scheduler_in_use(*schedulers: SchedulerSettings) -> SchedulerSettings:
    return next((each for each in schedulers if each.drain), schedulers[0])


def merge_saved(saved: Settings, given: Settings) -> Settings:
    """Keep a burn's saved plan, and each limit or scheduler setting that is not given again."""

    def overrides(part: object, prefix: str = "") -> dict[str, Any]:
        return {name: value for name, value in vars(part).items() if prefix + name in given.given}

    return replace(
        given,
        plan=saved.plan,
        options=saved.options,
        limits=replace(saved.limits, **overrides(given.limits)),
        slurm=replace(saved.slurm, **overrides(given.slurm)),
        kubernetes=replace(saved.kubernetes, **overrides(given.kubernetes, _KUBERNETES)),
    )


def _earlier_run(value: Any) -> str:
    return NO_RUN if values.word(value) in ("false", "no", "off") else paths.path(value)


_PARSERS: Parsers = {
    "state_dir": paths.host_path,
    "restart": values.boolean,
    "install_driver": values.boolean,
    "ramp_hosts": values.integer(1, 10**6),
    "ramp_interval": values.duration_or_zero,
    "prometheus_dir": paths.host_path,
    "start_lead": values.duration_or_zero,
    "poll_interval": values.duration_or_zero,
    "host_timeout": values.duration_or_zero,
    "report_dir": paths.path,
    "report_fleet": _earlier_run,
    "report_baseline": _earlier_run,
    "report_fail_hosts": values.boolean,
    "report_bug_report_timeout": values.duration_or_zero,
    "fabric_port": values.integer(1, 65535),
    "idle_only": values.boolean,
    "max_hosts": values.integer(1, 10**6),
}
_LIMITS = ("report_limits", "report_tolerance", "report_tolerate_software_throttling")
_PREFIX = "burnin_"
_OPTIONS = tuple(name for name in (*OPTIONS, *FABRIC_PARSERS) if name not in PROGRAM_PARSERS)
_ONLY_FOR_BURNS = ("profile", *SHAPING, "ramp_hosts", "ramp_interval")
VARIABLES = (
    *(_PREFIX + name for name in (*_OPTIONS, *_PARSERS, *_LIMITS)),
    *(f"{_PREFIX}runtime_{name}" for name in (*RUNTIME_PARSERS, *PROGRAM_PARSERS)),
    *(f"{_PREFIX}slurm_{name}" for name in SLURM_PARSERS),
    *(f"{_PREFIX}{_KUBERNETES}{name}" for name in KUBERNETES_PARSERS),
)
# The playbooks read these themselves.
_OF_PLAYBOOKS = (
    "burnin_hosts",
    *(f"burnin_signoff_{name}" for name in ("runs", "dir", "index", "fabric")),
)
_OF_THE_HEALTH_CHECK = "burnin_health_check_"  # that role checks the names with this prefix itself
# AWX passes what one job published to the next, as variables.
_FACTS = ("burnin_result", "burnin_fleet", "burnin_verdicts", "burnin_signoff")


def variable_name(option: str) -> str:
    return _PREFIX + option


def read_runtime_settings(variables: Variables, template: Template) -> RuntimeSettings:
    return RuntimeSettings(**parsed(variables, template, f"{_PREFIX}runtime_", RUNTIME_PARSERS))


def read_settings(
    variables: Variables,
    template: Template,
    default_profile: str | None = None,
    fabric: bool = False,
) -> Settings:
    """With `fabric`, plan a fabric test, whatever burnin_profile says."""
    others = (*_FACTS, *(n for n in map(str, variables) if n.startswith(_OF_THE_HEALTH_CHECK)))
    refuse_unknown(variables, _PREFIX, (*VARIABLES, *_OF_PLAYBOOKS), "fleetburn", others)

    def value(name: str) -> Any:
        return template(variables.get(_PREFIX + name))

    read = functools.partial(parsed, variables, template)
    options, ignored = {name: value(name) for name in _OPTIONS}, []
    if names_the_fabric(options["profile"]):
        fabric, options["profile"] = True, None
    if fabric:
        ignored = [n for n in _ONLY_FOR_BURNS if not values.is_unset(options.get(n, value(n)))]
        given = parse_options(options | dict.fromkeys(ignored), variable_name)
        plan = fabric_plan_of(given, variable_name)
    else:
        if values.is_unset(options["profile"]):
            options["profile"] = default_profile
        programs = read(f"{_PREFIX}runtime_", PROGRAM_PARSERS)
        given = parse_options(options | programs, variable_name)
        plan = plan_of(given, variable_name)
    limits, tolerance, tolerate = map(value, _LIMITS)
    changes = limit_changes(limits, tolerance, tolerate, lambda name: f"{_PREFIX}report_{name}")
    slurm = read(f"{_PREFIX}slurm_", SLURM_PARSERS)
    kubernetes = read(_PREFIX + _KUBERNETES, KUBERNETES_PARSERS)
    if slurm.get("drain") and kubernetes.get("drain"):
        raise UsageError("burnin_slurm_drain and burnin_kubernetes_drain are both on; choose one")
    return Settings(
        plan,
        Limits(**changes),
        read_runtime_settings(variables, template),
        SlurmSettings(**slurm),
        (*changes, *slurm, *(_KUBERNETES + name for name in kubernetes)),
        **read(_PREFIX, _PARSERS),
        options=GivenOptions.of(given),
        ignored=tuple(map(variable_name, ignored)),
        kubernetes=KubernetesSettings(**kubernetes),
    )
