"""Makes the checks of one GPU's rates that need no other host."""

import functools
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...model.codes import Code
from ...model.finding import RESET_AND_RETEST, Advice, Finding, Severity, limit_text
from ...model.limits import Limits
from ...model.record import GpuRecord, StageResult, Workload
from ...model.stage import Ceiling, ToleranceClass
from ...model.stage_types import stage_type_of
from ..by_stage import stage_label
from ..digits import rate_text
from . import advice, best_peer
from .local_peers import Ends, LocalPeers
from .slowdowns import real_events
from .standards import ExpectedRate, GpuStandards

_ROUNDING = 1e-6
_RATINGS = {
    "capability": "compute capability",
    "memory_bus_bits": "memory bus width",
    "max_memory_clock_mhz": "rated memory clock",
    "max_sm_clock_mhz": "rated SM clock",
}


class HeldTo:
    """Names the bits that say which references a rate had. An IntFlag would be too slow."""

    PHYSICAL, KNOWN, DECLARED, PEERS = 1, 2, 4, 8


@dataclass(frozen=True)
class LocalResult:
    """Holds what the checks within one host found about a stage."""

    medians: tuple[float, ...] = (0, 0)  # by measure, of the host's other GPUs; 0 if none
    expected: Sequence[ExpectedRate] = ()
    # Only for copies, whose peers in the fleet are the same pair.
    best: best_peer.Best = best_peer.NONE
    no_work: Finding | None = None
    verdict: Finding | None = None  # reported unless a comparison finds something as bad
    not_compared: Finding | None = None  # reported unless another host has a peer
    no_floor: Finding | None = None  # reported if nothing else is


class Bars(NamedTuple):
    """Holds what all runs of one workload on like GPUs share, so that most need no more work."""

    tolerance_class: int
    limits: Limits  # for that class
    held_to: int
    safe_rate: float  # a rate above this meets all references but its peers
    safe_share: float  # likewise, of the peers' median
    exact_rate: float | None
    needs_floor: bool  # it has no expected rate, and its type has a physical floor


# By `GpuStandards.likeness`, and then by the workload's id, since equal ones are one object.
SharedBars = dict[Hashable, dict[int, Bars]]


def safe_fraction(limits: Limits) -> float:
    """Return the fraction of the peers' median above which a rate is certainly fine."""
    return 1 - min(limits.warn_under_peers, limits.slow_percent) / 100 + _ROUNDING


class LocalChecker:
    def __init__(self, gpu: GpuRecord, limits: Limits, shared: SharedBars) -> None:
        self.gpu, self._standards = gpu, GpuStandards(gpu, limits)
        self.limits, self.power = self._standards.limits, self._standards.power
        self.slowdowns = real_events(gpu, self.limits)
        self._bars = shared.setdefault(self._standards.likeness, {})

    @functools.cached_property
    def _by_tolerance_class(self) -> Sequence[Limits]:
        return self.limits.by_tolerance_class()

    def bars(self, workload: Workload) -> Bars:
        if not (bars := self._bars.get(id(workload))):
            bars = self._bars[id(workload)] = self._make_bars(workload)
        return bars

    def _make_bars(self, workload: Workload) -> Bars:
        tolerance_class, standards = workload.tolerance_class, self._standards.strictest(workload)
        limits = self._by_tolerance_class[tolerance_class]
        share = 1 - limits.fail_under_known / 100
        rates = [each.rate * share for each in standards.expected]
        rates += [c.rate * max(c.fail_percent, c.warn_percent) / 100 for c in standards.ceilings]
        held_to = HeldTo.PHYSICAL if standards.ceilings else 0
        for each in standards.expected:
            held_to |= HeldTo.KNOWN if each.kind == "known" else HeldTo.DECLARED
        return Bars(
            tolerance_class,
            limits,
            held_to,
            safe_rate=max(rates, default=0) * (1 + _ROUNDING),
            safe_share=safe_fraction(limits),
            exact_rate=next((each.rate for each in standards.expected if each.is_exact), None),
            needs_floor=not standards.expected and bool(stage_type_of(workload.name).floor_needs),
        )

    def check(
        self,
        stage: StageResult,
        bars: Bars,
        ends: Ends,
        peers: LocalPeers,
        mean: float,
        worst: float,
    ) -> tuple[int, LocalResult | None]:
        """Return the rate's `HeldTo` bits, and a result unless all is well.

        A missing rate is NaN, which is never too low.
        """
        workload = stage.workload
        needs_rate = workload.unit and not stage.wrong  # a program's wrong run has no rate
        if stage.finished and not (stage.checked > 0 and (mean > 0 or not needs_rate)):
            message = f"{stage_label(self.gpu, stage)} completed no verified work"
            return 0, LocalResult(no_work=self._finding("slow", "fail", message, RESET_AND_RETEST))
        if math.isnan(mean) and math.isnan(worst):
            return 0, None
        has_peer = peers.has_peer(ends, mean, worst)
        held_to, share = bars.held_to | HeldTo.PEERS * has_peer, bars.safe_share
        expected, verdict = self._against_standards(stage, bars, mean, worst)
        medians, best = None, best_peer.NONE
        if expected or verdict or mean < peers.top_mean * share or worst < peers.top_worst * share:
            exact = peers.medians(ends)
            if expected or verdict or mean < exact[0] * share or worst < exact[1] * share:
                medians = exact
            if workload.peer is not None:
                best = best_peer.best_of_sick_group(peers.means(), bars.exact_rate, bars.limits)
        is_alone = held_to in (0, HeldTo.PHYSICAL) and not (
            held_to and bars.tolerance_class == ToleranceClass.COPY  # its link is standard enough
        )
        no_floor = self._no_floor(workload, bars) if bars.needs_floor else None
        if not (medians or best.rate or is_alone or no_floor):
            return held_to, None
        return held_to, LocalResult(
            medians or (0, 0),
            expected,
            best,
            verdict=verdict,
            not_compared=self._not_compared(stage) if is_alone else None,
            no_floor=no_floor,
        )

    def _against_standards(
        self, stage: StageResult, bars: Bars, mean: float, worst: float
    ) -> tuple[Sequence[ExpectedRate], Finding | None]:
        """Return the expected rates that the stage may have missed, and a ceiling's finding."""
        if not (mean < bars.safe_rate or worst < bars.safe_rate):
            return (), None
        expected, ceilings = self._standards.of(stage)
        tests: list[tuple[Severity, bool, Ceiling, float]] = [
            *(("fail", dip, each, each.fail_percent) for dip in (False, True) for each in ceilings),
            *(("warn", math.isnan(mean), each, each.warn_percent) for each in ceilings),
        ]
        for severity, sustained, ceiling, percent in tests:
            rate, limit = worst if sustained else mean, ceiling.rate * percent / 100
            if rate < limit:
                ran_at = advice.ran_at(self.gpu.identity.index, stage.workload, rate, sustained)
                message = (
                    f"{ran_at}, {100 * rate / ceiling.rate:.0f}% of what {ceiling.of} allows "
                    f"({rate_text(ceiling.rate)}); {limit_text(severity, f'{percent:g}%')}"
                )
                todo = advice.for_slow(stage.workload)
                return expected, self._finding("slow", severity, message, todo, rate, limit)
        return expected, self._unproved_excuse(stage, mean)

    def _not_compared(self, stage: StageResult) -> Finding:
        message = (
            f"{stage_label(self.gpu, stage)} has no peer GPU and no known rate to compare with"
        )
        return self._finding("not_compared", "info", message, advice.DECLARE)

    def _no_floor(self, workload: Workload, bars: Bars) -> Finding | None:
        """Report a stage whose physical floor is missing, or rests on a guessed clock."""
        identity, unread = self.gpu.identity, self.gpu.before.unread
        needs = stage_type_of(workload.name).floor_needs
        missing = [name for name in (*needs, "max_sm_clock_mhz") if getattr(identity, name) is None]
        # The first release did not ask NVML for these, so their absence there is no symptom.
        was_refused = any(name in unread for name in missing)
        if bars.held_to & HeldTo.PHYSICAL and not was_refused:
            return None
        why = "fleetburn has no rating for this model's units"
        if missing:
            why = f"the record lacks the card's {', '.join(_RATINGS[name] for name in missing)}"
        message = f"{workload.name} has no known rate and no sure physical floor, because {why}"
        severity: Severity = "warn" if was_refused else "info"
        return self._finding("not_compared", severity, message, advice.DECLARE)

    def _unproved_excuse(self, stage: StageResult, mean: float) -> Finding | None:
        """Report a rate that only a low clock could excuse, if the clock was not read."""
        if stage.sm_clock_mhz or self.gpu.telemetry.sm_clock_mhz:
            return None
        ceilings = self._standards.strictest(stage.workload).ceilings
        if not any(mean < each.rate * each.fail_percent / 100 for each in ceilings):
            return None
        message = (
            f"{advice.ran_at(self.gpu.identity.index, stage.workload, mean, False)}, which fails "
            "unless the power limit lowered the clock, and the clock was not read"
        )
        return self._finding("not_compared", "warn", message, advice.DECLARE)

    def _finding(
        self, code: Code, severity: Severity, message: str, what_to_do: Advice, *numbers: float
    ) -> Finding:
        measured, limit = (numbers[0], round(numbers[1], 4)) if numbers else (None, None)
        index = self.gpu.identity.index
        return Finding.of(code, severity, index, message, what_to_do, measured, limit)
