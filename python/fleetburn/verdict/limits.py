"""Every limit that the rules use. docs/findings.md explains them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, get_args

from ..errors import UsageError
from ..plan import values
from ..plan.applications import APPLICATIONS, is_application_name
from ..plan.documents import MAX_ITEMS, fields, file_or_mapping
from ..plan.stage_entries import RATE_NAMES
from ..record import Family, Workload

STEADY, COPY, NOISY, CPU_PACED = range(4)  # how much a rate varies on healthy GPUs, and why
_CPU_PACED = ("LMR", "LMC")  # LAMMPS leaves the GPU idle for most of a step


def leeway(workload: Workload) -> int:
    """The place of its limits in `Limits.by_leeway`."""
    if workload.noisy:
        return CPU_PACED if workload.name in _CPU_PACED else NOISY
    return COPY if workload.is_copy else STEADY


@dataclass(frozen=True)
class Limits:
    slow_percent: float = 10
    slow_warn_percent: float | None = None  # None: follows slow_percent
    known_rate_percent: float | None = None  # likewise
    expected_rates: dict[str, float] = field(default_factory=dict)  # by name, in lower case
    work_per_clock_percent: float = 60
    throttle_percent: float = 1
    throttle_seconds: float = 2
    throttle_total_seconds: float = 60
    tolerate_software_throttling: bool = False
    core_limit_c: float | None = None  # None: the card's own
    memory_limit_c: float | None = None
    pcie_replays_per_minute: float = 31
    free_memory_percent: float = 80
    link_slow_percent: float | None = None  # None: follows slow_percent
    link_use_percent: float = 35
    nvlink_errors_per_minute: float = 6000
    nvlink_recoveries_per_minute: float = 1
    retired_pages: int = 60
    # How much worse than its baseline a figure may be, by its family. docs/performance.md has the
    # noise that these follow from.
    regression_rate_percent: float = 3
    regression_kernel_percent: float = 7
    regression_copy_percent: float = 20
    regression_pageable_percent: float = 40
    regression_latency_percent: float = 20
    regression_tail_percent: float = 100
    regression_overlap_percent: float = 20
    regression_noisy_percent: float = 15
    regression_cpu_paced_percent: float = 50
    noisy_slow_percent: float | None = None  # None: follows slow_percent
    cpu_paced_slow_percent: float | None = None  # likewise
    cpu_wait_percent: float = 5

    @property
    def warn_under_peers(self) -> float:
        return self.slow_warn_percent or self.slow_percent * 7 / 10

    @property
    def fail_under_known(self) -> float:
        """Wider than among peers, which share a room and a software stack."""
        return self.known_rate_percent or max(15, self.slow_percent + 5)

    def regression_limit(self, family: str) -> float:
        limit: float = getattr(self, f"regression_{family}_percent")
        return limit

    def by_leeway(self) -> tuple["Limits", ...]:
        """Copies depend on the host's memory, and noisy rates on its CPUs, so they vary more."""
        return (
            self,
            self._wider(self.link_slow_percent, 10),
            self._wider(self.noisy_slow_percent, 10),
            self._wider(self.cpu_paced_slow_percent, 40),
        )

    def _wider(self, given: float | None, points: float) -> "Limits":
        percent = given or min(self.slow_percent + points, 100)
        return replace(self, slow_percent=percent, slow_warn_percent=None, known_rate_percent=None)


_TOLERATE = "tolerate_software_throttling"


def _rates(value: Any) -> dict[str, float]:
    given = [values.word(name) for name in value] if isinstance(value, Mapping) else []
    if len(given) > MAX_ITEMS:
        raise UsageError(f"it has {len(given)} figures; the limit is {MAX_ITEMS}")
    # An application with several sizes has a stage for each, and none of its bare name.
    plain = [code for code, each in APPLICATIONS.items() if len(each.sizes) == 1]
    for code in {*given} & {*APPLICATIONS} - {*plain}:
        raise UsageError(f"{code} has a rate for each input; name one, such as {code}-40k")
    names = (*RATE_NAMES, *plain, *filter(is_application_name, given))
    return fields(value, dict.fromkeys(names, values.number(1e-6, 1e15)))


_PARSERS: Mapping[str, values.Parser[Any]] = {
    "slow_percent": values.percent,
    "slow_warn_percent": values.optional(values.percent),
    "known_rate_percent": values.optional(values.percent),
    "expected_rates": _rates,
    "work_per_clock_percent": values.percent,
    "throttle_percent": values.number(0, 100, "%"),
    "throttle_seconds": values.duration_or_zero,
    "throttle_total_seconds": values.duration_or_zero,
    "tolerate_software_throttling": values.boolean,
    "core_limit_c": values.optional(values.number(1, 150, "c")),
    "memory_limit_c": values.optional(values.number(1, 150, "c")),
    "pcie_replays_per_minute": values.number(0, 1e9),
    "free_memory_percent": values.number(0, 100, "%"),
    "link_slow_percent": values.optional(values.percent),
    "noisy_slow_percent": values.optional(values.percent),
    "cpu_paced_slow_percent": values.optional(values.percent),
    "cpu_wait_percent": values.number(0, 100, "%"),
    "link_use_percent": values.number(0, 100, "%"),
    "nvlink_errors_per_minute": values.number(0, 1e12),
    "nvlink_recoveries_per_minute": values.number(0, 1e9),
    "retired_pages": values.integer(1, 10**6),
    **{
        f"regression_{family}_percent": values.number(0.1, 10_000, "%")
        for family in ("rate", "noisy", "cpu_paced", "pageable", *get_args(Family))
    },
}


def limit_changes(
    limits: Any,
    tolerance: Any,
    tolerate_software_throttling: Any = None,
    label: Callable[[str], str] = str,
) -> dict[str, Any]:
    """What a user's mapping or file of limits and the two shortcuts set, as `Limits` arguments."""
    parse = values.optional(file_or_mapping(lambda document: fields(document, _PARSERS)))
    changes = values.named(label("limits"), parse, limits) or {}
    for option, name, value in (
        ("tolerance", "slow_percent", tolerance),
        (_TOLERATE, _TOLERATE, tolerate_software_throttling),
    ):
        if not values.is_unset(value):
            changes[name] = values.named(label(option), _PARSERS[name], value)
    return changes
