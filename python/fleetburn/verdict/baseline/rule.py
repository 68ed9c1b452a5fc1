"""When a figure is a regression. `Limits` has a limit for each family of figures."""

import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from ...model.limits import Limits
from ...model.record import Family, Measure

# The rates of links are of the family "copy".
Kind = Family | Literal["rate", "noisy", "cpu_paced", "pageable"]

_ERRORS = 3  # the noise of a difference, in standard errors or in spreads
_MEDIAN_ERROR = math.sqrt(math.pi / 2)  # a median's standard error, over a mean's
_STEADY_WINDOWS = 3  # a rate of fewer tells little of its own noise
_VARIANT_SHARE = 0.5  # of its limit: a cost may show less at the next size, or on other cores


class Figure(NamedTuple):
    kind: Kind
    unit: str
    size_unit: str
    value: float
    error: float  # its standard error
    alone: float  # the multiple of its limit from which it needs no other figure to bear it out
    spread: float = 0  # of a probe's repeats


class Change(NamedTuple):
    """In percent of the baseline's figure; of a percentage, in points."""

    worse: float
    limit: float
    noise: float
    error: float  # the noise, if repeats did not drift together

    def beyond(self, limits: float) -> bool:
        return self.worse > max(self.limit * limits, self.noise)

    @property
    def agrees(self) -> bool:
        """Enough to bear out a variant of itself, though not to stand on its own."""
        return self.worse > max(self.limit * _VARIANT_SHARE, self.error)

    def could_hide(self, limits: float) -> bool:
        """Whether it is so noisy that it may be worse by that many limits, and not show it."""
        return self.noise > self.limit and self.worse + self.noise > self.limit * limits


def of_rate(kind: Kind, unit: str, mean: float, deviation: float, windows: int) -> Figure:
    error = deviation / math.sqrt(max(windows, 1))
    return Figure(kind, unit, "", mean, error, 1 if windows >= _STEADY_WINDOWS else 2)


def of_probe(measure: Measure, only_of_its_family: bool) -> Figure:
    """Some losses show in no other figure: of one kind of overlap, or in a probe's only time."""
    error = _MEDIAN_ERROR * measure.spread / math.sqrt(max(measure.repeats, 1))
    alone = 3 if measure.family == "overlap" or only_of_its_family else math.inf
    kind: Kind = "pageable" if "pageable" in measure.name else measure.family  # the CPU copies it
    return Figure(
        kind, measure.unit, measure.size_unit, measure.median, error, alone, measure.spread
    )


def without_variant(name: str) -> str:
    """A call's name, whichever cores were busy."""
    return re.sub("-cores-busy|-core-0-busy", "", name)


def change(before: Figure, after: Figure, limits: Limits) -> Change | None:
    """None if the baseline's figure is no measure for another."""
    whole = 100 if before.kind == "overlap" else before.value
    if whole < 1e-9:
        return None
    fall = 100 * (before.value - after.value) / whole
    worse = -fall if before.kind in ("latency", "tail") else fall
    error = 100 * _ERRORS * math.hypot(before.error, after.error) / whole
    # On a disturbed host a median wanders over its whole spread, however many repeats it has. The
    # later run's spread is left out, since a bad driver may be what widened it.
    noise = max(error, 100 * _ERRORS * before.spread / whole)
    limit = limits.regression_limit(before.kind)
    return Change(round(worse, 2) + 0, limit, round(noise, 2), error)


def is_borne_out(
    own: Change, alone: float, variants: Sequence[Change], kin: Sequence[Change]
) -> bool:
    """Among a million figures some stray past any limit, but a real cause shows in several.

    Its `variants` are the next sizes, or the same call with other cores busy. A figure without a
    size also has `kin`: the GPU's others of its family.
    """
    return (
        own.beyond(alone)
        or any(other.agrees for other in variants)
        or any(other.beyond(1) for other in kin)
    )


def is_widespread(worse: int, compared: int) -> bool:
    """Whether so many GPUs are worse in one figure that it is no stray, even if it is alone."""
    return worse >= 2 and 2 * worse > compared
