"""Defines every limit that the rules use. docs/findings.md explains them."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True)
class Limits:
    # A percentage that is None is derived from slow_percent.
    slow_percent: float = 10
    slow_warn_percent: float | None = None
    known_rate_percent: float | None = None
    expected_rates: dict[str, float] = field(default_factory=dict)  # by lower-case stage name
    work_per_clock_percent: float = 60
    throttle_percent: float = 1
    throttle_seconds: float = 2
    throttle_total_seconds: float = 60
    tolerate_software_throttling: bool = False
    core_limit_c: float | None = None  # None means the limit that the card reports
    memory_limit_c: float | None = None
    pcie_replays_per_minute: float = 31
    free_memory_percent: float = 80
    link_slow_percent: float | None = None
    link_use_percent: float = 35
    nvlink_errors_per_minute: float = 6000
    nvlink_recoveries_per_minute: float = 1
    retired_pages: int = 60
    # How much worse than its baseline each kind of measurement may be. These follow from the run-
    # to-run noise in docs/performance.md.
    regression_rate_percent: float = 3
    regression_kernel_percent: float = 7
    regression_copy_percent: float = 20
    regression_pageable_percent: float = 40
    regression_latency_percent: float = 20
    regression_tail_percent: float = 100
    regression_overlap_percent: float = 20
    regression_noisy_percent: float = 15
    regression_cpu_paced_percent: float = 50
    noisy_slow_percent: float | None = None
    cpu_paced_slow_percent: float | None = None
    cpu_wait_percent: float = 5

    @property
    def warn_under_peers(self) -> float:
        return self.slow_warn_percent or self.slow_percent * 7 / 10

    @property
    def fail_under_known(self) -> float:
        """Return a wider margin than for peers, which share a room and a software stack."""
        return self.known_rate_percent or max(15, self.slow_percent + 5)

    def regression_limit(self, family: str) -> float:
        limit: float = getattr(self, f"regression_{family}_percent")
        return limit

    def by_tolerance_class(self) -> tuple["Limits", ...]:
        """Return the limits on rates for each `ToleranceClass`, in its order."""
        return (
            self,
            self._wider(self.link_slow_percent, 10),
            self._wider(self.noisy_slow_percent, 10),
            self._wider(self.cpu_paced_slow_percent, 40),
        )

    def _wider(self, given: float | None, points: float) -> "Limits":
        percent = given or min(self.slow_percent + points, 100)
        return replace(self, slow_percent=percent, slow_warn_percent=None, known_rate_percent=None)
