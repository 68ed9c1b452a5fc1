"""Reports losses that recovered when measured again, and noise that could hide a loss."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ...model.finding import NO_ADVICE, Advice, Finding
from ...model.limits import Limits
from ...model.report import Remeasured
from . import rule
from .figures import Entry
from .phrases import amount, full_name, how_much, in_turn
from .repeats import on_as_quiet_a_host

REPEAT = Advice("retest", "Run again, for longer or on a quieter host.")
_BASELINE_IN_DOUBT = Advice(
    "retest",
    "If other work slowed the baseline, take a new one with the old software, and run again.",
)


def hidden_by_a_slow_baseline(entries: Sequence[Entry], limits: Limits) -> Iterator[Finding]:
    """Warn if one GPU's latency is within its limit only because most others improved.

    This never fails the GPU, since a new driver may really have made the other calls faster.
    """
    stages: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        if entry.before.kind == "latency":
            stages[entry.workload.name].append(entry)
    hidden = []
    for stage in stages.values():
        before = {(e.name, e.size): e.before for e in stage}
        expected = on_as_quiet_a_host(before, {(e.name, e.size): e.after for e in stage})
        for entry in stage:
            change = rule.change(expected[entry.name, entry.size], entry.after, limits)
            if change and change.worse > change.limit and not entry.is_over_limit:
                hidden.append((change.worse, entry))
    if not hidden:
        return
    worse, entry = max(hidden, key=lambda pair: pair[0])
    c = entry.compared
    message = (
        f"{full_name(entry.workload, c)} went from {amount(c.before)} to {amount(c.after)} "
        f"{c.unit} while most latencies improved, as if other work had slowed the baseline. "
        f"Allowing for that, it is {how_much(worse, c.unit)} worse; the limit is "
        f"{how_much(c.limit_percent, c.unit)}"
    )
    yield Finding.of("unclear", "warn", c.gpu, message, _BASELINE_IN_DOUBT)


def noisy_spell(entries: Sequence[Entry], remeasured: Sequence[Remeasured]) -> Iterator[Finding]:
    """Say that losses were set aside, and show the largest."""
    values = {(e.gpu, e.stage, e.name, e.size): e.values for e in remeasured if e.recovered}
    if not values:
        return
    own = [(e, each) for e in entries if (each := values.get(e.key))]
    worst, taken = max(own, key=lambda pair: abs(pair[1][0] / (pair[0].before.value or 1) - 1))
    c = worst.compared
    message = (
        f"{len(own)} of {len(entries)} measurements were worse than the baseline at first, but "
        f"recovered when measured again. On GPU {c.gpu}, {full_name(worst.workload, c)} was "
        f"{in_turn(taken)} {c.unit}, and {amount(c.before)} in the baseline"
    )
    yield Finding.of("unclear", "info", None, message)


def too_noisy(entries: Sequence[Entry]) -> Iterator[Finding]:
    """Report noisy measurements. A few are normal, so warn only if most of a family are noisy."""
    noisy = [e for e in entries if e.result == "unclear" and not e.is_over_limit]
    if not noisy:
        return
    families = Counter(entry.after.kind for entry in entries)
    hiding = Counter(entry.after.kind for entry in noisy if entry.change.could_hide(2))
    serious = [e for e in noisy if 2 * hiding[e.after.kind] > families[e.after.kind]]
    worst = max(serious or noisy, key=lambda entry: entry.change.noise / entry.change.limit)
    c = worst.compared
    message = (
        f"{len(noisy)} of {len(entries)} measurements are too noisy to show a regression. "
        f"On GPU {c.gpu}, the noise of {full_name(worst.workload, c)} is "
        f"{how_much(c.noise_percent, c.unit)}, and its limit is {how_much(c.limit_percent, c.unit)}"
    )
    yield Finding.of(
        "unclear", "warn" if serious else "info", None, message, REPEAT if serious else NO_ADVICE
    )
