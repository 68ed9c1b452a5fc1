"""Finds the references for a rate that need no other GPU: physical, known and declared.

A changed setting, such as a lower power limit, loosens a reference by as much as it can explain.
It never removes one.
"""

from collections.abc import Hashable, Sequence
from typing import Literal, NamedTuple

from ...model.limits import Limits
from ...model.rated_gpu import RatedGpu
from ...model.ratings import sm_rating
from ...model.record import GpuRecord, StageResult, Workload
from ...model.stage import Ceiling, Clocks
from ...model.stage_types import stage_type_of
from .known import known_rate
from .power import PowerBudget

# A rate that names no model, and is under this share of a known rate, was meant for another model.
_SAME_MODEL_SHARE = 0.5


class ExpectedRate(NamedTuple):
    kind: Literal["known", "declared"]
    rate: float
    name: str
    only_warns: bool = False
    is_exact: bool = False  # it is this model's rate with these very settings


class Standards(NamedTuple):
    """Holds all such references for one stage of one GPU."""

    expected: Sequence[ExpectedRate]
    ceilings: Sequence[Ceiling]


class GpuStandards:
    def __init__(self, gpu: GpuRecord, limits: Limits) -> None:
        self._gpu, identity = RatedGpu.of(gpu), gpu.identity
        self.limits = limits.for_model(identity.name)
        self._general, self._own = limits.general_rates(), limits.rates_of_model(identity.name)
        self.power = PowerBudget(gpu)
        rating, seen = sm_rating(identity), gpu.telemetry.sm_clock_mhz
        self._mean_mhz = seen.stats.mean if seen else 0
        self._rated_mhz = identity.max_sm_clock_mhz or max(
            rating.boost_mhz if rating else 0, seen.stats.maximum if seen else 0
        )

    @property
    def likeness(self) -> Hashable:
        """Return a key that is equal for GPUs whose `strictest` references are."""
        return self._gpu, self._rated_mhz, self.power.share_of_default

    def of(self, stage: StageResult) -> Standards:
        workload, clock, rated = stage.workload, stage.sm_clock_mhz, self._rated_mhz
        measured = min(clock.mean, rated) if clock else None
        if not self.power.may_have_limited(stage):
            return self._at(workload, 1, Clocks(rated, rated, measured))
        # The limit excuses only a clock that was really lower. A brief stage has few samples of it,
        # and one that has none gets the whole run's mean.
        held = min(clock.mean - clock.deviation if clock else self._mean_mhz, rated)
        allowed = rated * self.power.share_of_rated_clock(workload.multiprocessors)
        clocks = Clocks(rated, max(allowed, held), measured)
        return self._at(workload, self.power.share_of_default, clocks)

    def strictest(self, workload: Workload) -> Standards:
        """Return references that are at least as high as those of any run of this workload."""
        clocks = Clocks(self._rated_mhz, self._rated_mhz, self._rated_mhz)
        expected = self._expected(workload, 1)
        return Standards(expected, self._at(workload, self.power.share_of_default, clocks).ceilings)

    def _at(self, workload: Workload, power_share: float, clocks: Clocks) -> Standards:
        expected = self._expected(workload, power_share)
        ceilings = stage_type_of(workload.name).ceilings(self._gpu, workload, clocks, self.limits)
        if workload.name.lower() in self._own and not known_rate(self._gpu.identity, workload):
            # The operator may have a model with slower units than we know of.
            ceilings = [_as_warning(ceiling) for ceiling in ceilings if ceiling.fail_percent]
        elif any(
            each.is_exact or (each.kind == "declared" and workload.is_copy) for each in expected
        ):
            # Such a rate says better than a ceiling's warning what a healthy card does. One that
            # names no model may be meant for a slower one, unless it is the host's, for copies.
            ceilings = [each._replace(warn_percent=0) for each in ceilings if each.fail_percent]
        return Standards(expected, ceilings)

    def _expected(self, workload: Workload, power_share: float) -> list[ExpectedRate]:
        name = workload.name.lower()
        if own := self._own.get(name):
            return [
                ExpectedRate("declared", own, "the rate declared for this model", is_exact=True)
            ]
        known, general = self._known(workload, power_share), self._general.get(name)
        if not general:
            return [known] if known else []
        declared = ExpectedRate("declared", general, "the declared rate")
        if not known:
            return [declared]
        is_for_this_model = general >= _SAME_MODEL_SHARE * known_rate(self._gpu.identity, workload)
        return [declared, known._replace(only_warns=is_for_this_model)]

    def _known(self, workload: Workload, power_share: float) -> ExpectedRate | None:
        rate = known_rate(self._gpu.identity, workload)
        settings_share = stage_type_of(workload.name).share_of_known_rate(workload) if rate else 0
        if not (rate := rate * power_share * settings_share):
            return None
        changed = {"its power limit": power_share, "the stage's settings": settings_share}
        reasons = " and ".join(what for what, share in changed.items() if share < 1)
        name = f"this model's known rate{f', lowered for {reasons}' if reasons else ''}"
        is_exact = settings_share == self.power.share_of_default == 1
        return ExpectedRate("known", rate, name, is_exact=is_exact)


def _as_warning(ceiling: Ceiling) -> Ceiling:
    return ceiling._replace(fail_percent=0, warn_percent=ceiling.fail_percent)
