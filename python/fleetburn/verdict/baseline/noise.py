"""`unclear`, for a host's figures that are within their limits but too noisy to prove it."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ...model.finding import Finding, Severity
from .figures import Entry
from .phrases import full_name, how_much

REPEAT = "Run again, for longer or on a quieter host."


def too_noisy(entries: Sequence[Entry]) -> Iterator[Finding]:
    """Most hosts have a few such figures. It warns where a whole family has gone blind."""
    noisy = [e for e in entries if e.compared.result == "unclear" and not e.is_over_limit]
    if not noisy:
        return
    families = Counter(entry.kind for entry in entries)
    hiding = Counter(entry.kind for entry in noisy if entry.change.could_hide(2))
    blind = [entry for entry in noisy if 2 * hiding[entry.kind] > families[entry.kind]]
    worst = max(blind or noisy, key=lambda entry: entry.change.noise / entry.change.limit)
    c = worst.compared
    message = (
        f"too noisy to tell: {len(noisy)} of its {len(entries)} figures. On GPU {c.gpu}, "
        f"{full_name(worst.workload, c)} has a noise of {how_much(c.noise_percent, c.unit)}, "
        f"and its limit is {how_much(c.limit_percent, c.unit)}"
    )
    severity: Severity = "warn" if blind else "info"
    yield Finding("unclear", severity, None, message, REPEAT if blind else "")
