"""Decides whether a later measurement shows that a probe's loss was only a noisy spell.

Other work on a server only ever makes a figure worse, and it passes. A slow driver is slow every
time. The host and the judge share this rule, so a host stops repeating once the judge is content.
"""

import functools
import math
import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

from ...model.limits import Limits
from ...model.record import TIME_FAMILIES
from . import rule
from .rule import Delta, Kind, Measurement, is_alike

MeasurementKey = tuple[str | None, int | None]  # a probe's name and size; both None for a rate
Figures = Mapping[MeasurementKey, Measurement]

_SHARED_CORE_FACTOR = 2  # work on a core's other hardware thread halves its speed at worst
_MAX_CALL_BOUND_BYTES = 2**18  # a larger pinned copy waits for the link, and not for the CPU


def recovered(
    before: Figures, first: Figures, repeats: Sequence[Figures], limits: Limits
) -> dict[MeasurementKey, Measurement]:
    """Return the later measurement of each figure that was past its limit, and then recovered."""
    losses = {
        key: loss
        for key, own in first.items()
        if is_alike(before.get(key), own)
        and (loss := rule.change(before[key], own, limits))
        and loss.worse > loss.limit
    }
    good_repeats: dict[MeasurementKey, list[Measurement]] = defaultdict(list)
    cleared_by_one_repeat = set()
    for repeat in repeats:
        expected = on_as_quiet_a_host(before, repeat)
        for key in losses.keys() & expected.keys():
            again = rule.change(expected[key], repeat[key], limits)
            if again and _is_good_repeat(losses[key], again):
                good_repeats[key].append(repeat[key])
                # A latency that is only just within its limit needs a second good repeat, since
                # a slow driver can get that far in a quiet moment.
                if before[key].kind != "latency" or again.worse <= again.limit / 2:
                    cleared_by_one_repeat.add(key)
    return {
        key: functools.reduce(_better, values)
        for key, values in good_repeats.items()
        if key in cleared_by_one_repeat or len(values) > 1
    }


def worse_only_at_times(
    before: Figures, first: Figures, repeats: Sequence[Figures], limits: Limits
) -> set[MeasurementKey]:
    """Return the figures whose best rounds, in any of the measurements, matched the baseline's.

    A shared core is either fast or slow, and changes many times a second. The median then jumps
    between the two speeds, and may stay at the slow one through every repeat.
    """
    matched, earlier = set(), _best_rounds(before, estimate=True)
    tries = first, *repeats
    for figures in tries:
        best = _best_rounds(figures, estimate=False)
        for key, expected in on_as_quiet_a_host(earlier, best).items():
            # Much better rounds show that the baseline had no quiet one, so they prove nothing.
            changes = (rule.change(each, best[key], limits) for each in (earlier[key], expected))
            if all(change and change.is_slight for change in changes):
                matched.add(key)
    usual = {
        key: statistics.median(each[key].value for each in tries if key in each) for key in matched
    }
    return {key for key in matched if a_shared_core_explains(before[key], key[1], usual[key])}


def a_shared_core_explains(before: Measurement, size: int | None, value: float) -> bool:
    """Return True if this work waits for the CPU, and its loss is no more than sharing causes."""
    is_small_copy = before.kind == "copy" and (size or math.inf) <= _MAX_CALL_BOUND_BYTES
    is_cpu_bound = before.kind in ("latency", "pageable") or is_small_copy
    smaller, larger = sorted((before.value, value))
    return is_cpu_bound and larger <= _SHARED_CORE_FACTOR * smaller


def _best_rounds(figures: Figures, estimate: bool) -> Figures:
    """A record may lack them. A baseline's are then estimated, but an estimate excuses no loss."""
    best = {}
    for key, own in figures.items():
        value = own.best_sixth
        if value is None and estimate:
            value = own.value + (-own.spread if own.kind in TIME_FAMILIES else own.spread)
        if value:
            best[key] = own._replace(value=value)
    return best


def at_their_best(first: Figures, repeats: Sequence[Figures]) -> Figures:
    """Return a run's figures without its noisy spells, which in a baseline would hide a loss."""
    if not repeats:
        return first
    best = dict(first)
    for repeat in repeats:
        for key, again in repeat.items():
            if is_alike(own := best.get(key), again):
                error, spread = min(own.error, again.error), min(own.spread, again.spread)
                best[key] = _better(own, again)._replace(error=error, spread=spread)
    return best


def _is_good_repeat(first: Delta, again: Delta) -> bool:
    """Being within the noise counts only after a large gain, or chance could clear a loss.

    The noise is the lesser of the two, so that a wild repeat does not excuse itself.
    """
    return again.worse <= max(first.limit, min(first.noise, again.noise, first.worse - first.limit))


def on_as_quiet_a_host(before: Figures, repeat: Figures) -> Figures:
    """Improve the baseline's figures by as much as most of their family improved in the repeat.

    A repeat may meet a quieter server than the baseline did, and that would offset a real loss.
    """
    shared = {key: before[key] for key, again in repeat.items() if is_alike(before.get(key), again)}
    ratios: dict[Kind, list[float]] = defaultdict(list)
    for key, old in shared.items():
        ratios[old.kind].append(repeat[key].value / old.value if old.value > 0 else 1)
    usual = {kind: statistics.median(each) for kind, each in ratios.items()}
    return {
        key: _better(old, old._replace(value=old.value * usual[old.kind]))
        for key, old in shared.items()
    }


def _better(one: Measurement, other: Measurement) -> Measurement:
    return (min if one.kind in TIME_FAMILIES else max)(one, other, key=lambda each: each.value)
