"""Decides when a measurement has regressed. `Limits` has a limit for each kind of measurement."""

import math
import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeGuard

from ...model.limits import Limits
from ...model.record import TIME_FAMILIES, Family, Measure, Stats

# The rates of the `links` stages are of the kind "copy".
Kind = Family | Literal["rate", "noisy", "cpu_paced", "pageable"]

_NOISE_MULTIPLE = 3  # noise is this many standard errors, or spreads
_MEDIAN_ERROR = math.sqrt(math.pi / 2)  # the standard error of a median, relative to a mean's
_STEADY_WINDOWS = 3  # with fewer sample windows, a rate's noise is unknown
_SUPPORT_FRACTION = 0.5  # of the limit; a loss may be smaller at the next size or on other cores


class Measurement(NamedTuple):
    kind: Kind
    unit: str
    size_unit: str
    value: float
    error: float  # its standard error
    certain_at: float  # a loss of this many times the limit needs no confirmation
    spread: float = 0  # of a probe's repeats
    best_sixth: float | None = None  # of those repeats, if the record has it


class Delta(NamedTuple):
    """Holds a change in percent of the baseline's value, or in points if that is a percentage."""

    worse: float
    limit: float
    noise: float
    error: float  # what the noise would be if the repeats were independent

    def exceeds(self, times: float) -> bool:
        return self.worse > max(self.limit * times, self.noise)

    @property
    def supports(self) -> bool:
        """Return True if this loss is large enough to confirm that of a variant."""
        return self.worse > max(self.limit * _SUPPORT_FRACTION, self.error)

    @property
    def is_slight(self) -> bool:
        return abs(self.worse) <= self.limit * _SUPPORT_FRACTION

    def could_hide(self, times: float) -> bool:
        """Return True if the noise could hide a loss of that many times the limit."""
        return self.noise > self.limit and self.worse + self.noise > self.limit * times


def of_rate(kind: Kind, unit: str, rate: Stats) -> Measurement:
    error = rate.deviation / math.sqrt(max(rate.count, 1))
    return Measurement(kind, unit, "", rate.mean, error, 1 if rate.count >= _STEADY_WINDOWS else 2)


def of_probe(measure: Measure, only_of_its_family: bool) -> Measurement:
    """Convert a probe's result. An overlap, or a family's only result, has none to confirm it."""
    error = _MEDIAN_ERROR * measure.spread / math.sqrt(max(measure.repeats, 1))
    certain_at = 3 if measure.family == "overlap" or only_of_its_family else math.inf
    kind: Kind = "pageable" if "pageable" in measure.name else measure.family  # the CPU copies it
    repeats = measure.spread, measure.best_sixth
    return Measurement(
        kind, measure.unit, measure.size_unit, measure.median, error, certain_at, *repeats
    )


def without_variant(name: str) -> str:
    """Return a measurement's name without the suffix that says which CPU cores were busy."""
    return re.sub("-cores-busy|-core-0-busy", "", name)


def is_alike(before: Measurement | None, after: Measurement) -> TypeGuard[Measurement]:
    """Return True if there is an earlier measurement, and it has the same kind and units."""
    return before is not None and before[:3] == after[:3]


def change(before: Measurement, after: Measurement, limits: Limits) -> Delta | None:
    """Return the change, or None if the baseline's value is too near zero to divide by."""
    scale = 100 if before.kind == "overlap" else before.value
    if scale < 1e-9:
        return None
    fall = 100 * (before.value - after.value) / scale
    worse = -fall if before.kind in TIME_FAMILIES else fall
    error = 100 * _NOISE_MULTIPLE * math.hypot(before.error, after.error) / scale
    # On a busy host a median wanders over its whole spread, however many repeats it has. The later
    # run's spread is ignored, because a bad driver may be what widened it.
    noise = max(error, 100 * _NOISE_MULTIPLE * before.spread / scale)
    limit = limits.regression_limit(before.kind)
    return Delta(round(worse, 2) + 0, limit, round(noise, 2), error)  # adding 0 turns -0.0 into 0.0


def is_confirmed(
    own: Delta, certain_at: float, variants: Sequence[Delta], same_family: Sequence[Delta]
) -> bool:
    """Return True if a loss is real. Chance hits one measurement, but a real cause hits several.

    `variants` are the neighbouring sizes, or the same call with other cores busy. For a measurement
    without a size, `same_family` holds the GPU's others of its family.
    """
    return (
        own.exceeds(certain_at)
        or any(other.supports for other in variants)
        or any(other.exceeds(1) for other in same_family)
    )


def is_widespread(worse: int, compared: int) -> bool:
    """Return True if one measurement is worse on so many GPUs that it cannot be chance."""
    return worse >= 2 and 2 * worse > compared
