"""Formats measurements for findings and summaries."""

from collections.abc import Sequence

from ...model.record import Workload
from ...model.report import Compared, Probed, Remeasured
from ..by_stage import label
from ..digits import rate_text

_BYTES = ((2**30, "GiB"), (2**20, "MiB"), (2**10, "KiB"))


def figure_name(figure: Compared | Probed | Remeasured) -> str:
    """Return a probe measurement's name and size, or an empty string for a stage's rate."""
    return (figure.name or "") + at_size(figure.size, figure.size_unit)


def full_name(workload: Workload, figure: Compared) -> str:
    return f"{label(figure.gpu, workload)} {figure_name(figure)}".rstrip()


def at_size(size: int | None, unit: str) -> str:
    return "" if size is None else f" at {sized(size, unit)}"


def sized(size: int, unit: str) -> str:
    for step, name in _BYTES if unit == "bytes" else ():
        if size >= step:
            return f"{size / step:.4g} {name}"
    return f"{size:,} {unit}"


def amount(value: float) -> str:
    """Format a value to four significant digits, since probes span many powers of ten."""
    if abs(value) >= 1e6:
        return rate_text(value)
    return f"{value:.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def in_turn(values: Sequence[float]) -> str:
    return ", then ".join(map(amount, values))


def how_much(percent: float, unit: str) -> str:
    return f"{abs(percent):.1f}{' points' if unit == '%' else '%'}"
