"""Rounds and formats rates. An application's rate may be anything from 0.001 to a trillion."""

import math

_PREFIXES = ((1e12, "T"), (1e9, "G"), (1e6, "M"))


def rate_text(rate: float, like: float | None = None) -> str:
    """Return 0.00123, 1.23, 612.3 or 12.34M. If `like` is given, use its number of decimals."""
    if abs(rate) >= 1e15:
        return f"{rate:.3e}"
    for step, prefix in _PREFIXES:
        if abs(rate) >= step:
            return f"{rate / step:.4g}{prefix}"
    return f"{rate:.{_decimals(like or rate, digits=3, least=1)}f}"


def rounded(rate: float) -> float:
    return round(rate, _decimals(rate, digits=5, least=4))


def _decimals(value: float, digits: int, least: int) -> int:
    if not 0 < abs(value) < math.inf:
        return least
    return min(max(least, digits - 1 - math.floor(math.log10(abs(value)))), 12)
