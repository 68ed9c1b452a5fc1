"""Compares one GPU or host with the rest, at a cost that does not grow with the fleet."""

import math
from array import array
from collections import Counter
from collections.abc import Iterable, Sequence


class Pool:
    def __init__(self, values: Iterable[float]) -> None:
        self._sorted = array("d", sorted(values))

    def __len__(self) -> int:
        return len(self._sorted)

    def median_without(self, own: Sequence[float]) -> float | None:
        """Return the median of the pool without `own`, whose values must all be in the pool."""
        left = len(self._sorted) - len(own)
        if left <= 0:
            return None
        return (self._nth((left - 1) // 2, own) + self._nth(left // 2, own)) / 2

    def highest_median(self, most_removed: int) -> float:
        """Return an upper bound on the median after removing up to `most_removed` values."""
        size = len(self._sorted)
        return self._sorted[min((size + most_removed) // 2, size - 1)] if size else -math.inf

    def _nth(self, position: int, own: Sequence[float]) -> float:
        for value in sorted(own):
            position += value <= self._sorted[position]
        return self._sorted[position]


def most_common(counts: Counter[int]) -> int:
    """Return the most common value, or the highest of them in a tie."""
    return max(counts, key=lambda value: (counts[value], value))
