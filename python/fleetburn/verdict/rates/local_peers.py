"""Holds the rates of the GPUs in one host that are each other's peers."""

import math
import statistics
from collections.abc import Sequence

Ends = tuple[int, ...]  # a stage's GPU and, for a copy, the GPU that it copies to
_Rates = list[tuple[float, Ends]]


class LocalPeers:
    """Holds the valid rates of one peer group within one host."""

    def __init__(self) -> None:
        self._rates: tuple[_Rates, _Rates] = [], []
        self._medians: dict[int, Sequence[float]] = {}
        self.top_mean = self.top_worst = 0.0

    def add(self, ends: Ends, mean: float, worst: float) -> None:
        self._medians.clear()
        if mean > 0:
            self._rates[0].append((mean, ends))
            if mean > self.top_mean:
                self.top_mean = mean
        if worst > 0:
            self._rates[1].append((worst, ends))
            if worst > self.top_worst:
                self.top_worst = worst

    def medians(self, ends: Ends) -> tuple[float, ...]:
        """Return the peers' medians. Either end of a copy may be bad, so try without each."""
        return tuple(map(max, zip(*map(self._medians_without, ends), strict=True)))

    def _medians_without(self, gpu: int) -> Sequence[float]:
        if gpu not in self._medians:
            others = ([rate for rate, ends in rates if gpu not in ends] for rates in self._rates)
            self._medians[gpu] = [statistics.median(rates or [0.0]) for rates in others]
        return self._medians[gpu]

    def means(self) -> list[float]:
        return sorted(rate for rate, _ in self._rates[0])

    def has_peer(self, ends: Ends, mean: float, worst: float) -> bool:
        for own, rates in (mean, self._rates[0]), (worst, self._rates[1]):
            for _, others in () if math.isnan(own) else rates:
                if ends[0] not in others or ends[-1] not in others:
                    return True
        return False
