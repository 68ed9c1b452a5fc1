"""Comparing one of many with the rest, at a cost that does not grow with their number."""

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
        """The median of what is left when `own`, which are in the pool, are taken out."""
        left = len(self._sorted) - len(own)
        if left <= 0:
            return None
        return (self._nth((left - 1) // 2, own) + self._nth(left // 2, own)) / 2

    def highest_median(self, most_taken: int) -> float:
        """No median is above this when at most that many values are taken out."""
        size = len(self._sorted)
        return self._sorted[min((size + most_taken) // 2, size - 1)] if size else -math.inf

    def _nth(self, position: int, own: Sequence[float]) -> float:
        for value in sorted(own):
            position += value <= self._sorted[position]
        return self._sorted[position]


def usual(counts: Counter[int]) -> int:
    """The most common value; in a tie, the highest."""
    return max(counts, key=lambda value: (counts[value], value))
