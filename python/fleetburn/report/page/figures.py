"""Summarises the probes' figures and the comparisons with a baseline, for assets/figures.js."""

import math
import statistics
from array import array
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import chain
from operator import truediv
from typing import Any, TypeVar

from ...model.report import Compared, HostReport
from ...model.stage_types import stage_types
from ...verdict.columns import column_of, fields_of
from .gpu_rates import card_name

DETAILED_HOSTS = 100  # the page has the figures of each GPU for only this many hosts
RATES_TOPIC = "rates"  # all stages' rates share a topic, as in `topicOf` in assets/figures.js

Rank = tuple[int, float]  # the outcome, then the change as a multiple of the figure's own limit
K = TypeVar("K", bound=Hashable)

_RANKS = {"same": 0, "better": 0, "noisy": 0, "unclear": 1, "regression": 2}
_VALUE, _PERCENT = ".4g", ".1f"  # the precision that the page shows
_KEY_FIELDS = ("stage", "name", "size", "size_unit", "unit")
_PROBED = ("median", "spread")
_COMPARED = ("gpu", "before", "after", "worse_percent", "limit_percent", "noise_percent")
_Key = tuple[str, str | None, int | None, str, str]
_Positions = dict[int, dict[_Key, int]]  # of figures in their host's list, by GPU and key


class RankedFigures:
    """Holds the outcome and rank of each figure that one host has in common with its baseline."""

    def __init__(self, figures: Sequence[Compared]) -> None:
        self.figures = figures
        fields = list(fields_of(figures, "result", "worse_percent", "limit_percent"))
        # One that is unclear but within its limit, as is common, is only "noisy".
        self.outcomes: list[str] = [
            "noisy" if result == "unclear" and worse <= limit else result
            for result, worse, limit in fields
        ]
        shares = [worse / limit for _, worse, limit in fields]
        self.ranks: list[Rank] = list(
            zip(map(_RANKS.__getitem__, self.outcomes), shares, strict=True)
        )

    @classmethod
    def of(cls, host: HostReport) -> "RankedFigures":
        return cls(host.baseline.figures if host.baseline else ())

    def worst_by(self, keys: Iterable[K]) -> dict[K, int]:
        """Given a key for each figure, return the position of the worst figure with each key."""
        worst: dict[K, int] = {}
        ranks = self.ranks
        for position, key in enumerate(keys):
            other = worst.setdefault(key, position)
            if other != position and ranks[position] > ranks[other]:
                worst[key] = position
        return worst


def has_figures(host: HostReport) -> bool:
    return bool(host.probes or (host.baseline and host.baseline.figures))


class _Figures:
    """Holds figures of many GPUs, in a flat array for each field since a fleet has a million."""

    def __init__(self) -> None:
        self.probed = [array("d") for _ in _PROBED]
        self.compared = [array("d") for _ in _COMPARED]
        self.results: list[str] = []
        self.hosts = array("I")  # one for each GPU that was compared

    def take_probed(self, group: "_Figures", part: slice) -> None:
        for own, values in zip(self.probed, group.probed, strict=True):
            own.extend(values[part])

    def take_compared(self, group: "_Figures", part: slice) -> None:
        for own, values in zip(self.compared, group.compared, strict=True):
            own.extend(values[part])
        self.results += group.results[part]
        self.hosts += group.hosts

    def summary(self) -> dict[str, Any]:
        """Summarise one figure of the GPUs that were compared, or of all of them if none was."""
        medians, spreads = self.probed
        spread = rounded(statistics.median(spreads)) if spreads else None
        if not self.results:
            return {"after": _min_median_max(medians), "spread": spread, "results": {}}
        gpus, before, after, worse, limits, noise = self.compared
        ranks = list(zip(map(_RANKS.get, self.results), map(truediv, worse, limits), strict=True))
        highest = max(ranks)
        tied = (n for n, rank in enumerate(ranks) if rank == highest)
        worst = min(tied, key=lambda n: (self.hosts[n], gpus[n]))
        return {
            "before": _min_median_max(before),
            "after": _min_median_max(after),
            "spread": spread,
            "worse": _min_median_max(worse, _PERCENT),
            "limit": rounded(limits[worst]),
            "noise": rounded(statistics.median(noise), _PERCENT),
            "results": Counter(self.results),
            "worst": (self.hosts[worst], int(gpus[worst]), rounded(worse[worst], _PERCENT)),
        }


def by_model(hosts: Sequence[HostReport]) -> list[dict[str, Any]]:
    """Summarise each GPU model. Those with most regressed GPUs come first, then the commonest."""
    # GPUs with the same keys are stored one after another, so that a slice holds one figure.
    groups: dict[tuple[str, tuple[_Key, ...], tuple[_Key, ...]], _Figures] = defaultdict(_Figures)
    gpus, worse = Counter[str](), Counter[str]()
    for number, host in enumerate(hosts):
        ranked = RankedFigures.of(host)
        probed, compared = _probed_by_gpu(host), _compared_by_gpu(ranked)
        probed_values = [column_of(host.probes, name) for name in _PROBED]
        compared_values = [column_of(ranked.figures, name) for name in _COMPARED]
        for gpu in host.gpus:
            if gpu.index not in probed and gpu.index not in compared:
                continue
            card = card_name(gpu.name, gpu.power_limit_w, host.simulated)
            own_probed, own_compared = probed[gpu.index], compared[gpu.index]
            group = groups[card, tuple(own_probed), tuple(own_compared)]
            for kept, values in zip(group.probed, probed_values, strict=True):
                kept.fromlist([values[each] for each in own_probed.values()])
            for kept, values in zip(group.compared, compared_values, strict=True):
                kept.fromlist([values[each] for each in own_compared.values()])
            results = [ranked.outcomes[each] for each in own_compared.values()]
            group.results += results
            group.hosts.append(number)
            gpus[card] += 1
            worse[card] += "regression" in results
    columns: dict[str, dict[_Key, _Figures]] = defaultdict(lambda: defaultdict(_Figures))
    for (card, probed_keys, compared_keys), group in groups.items():
        for place, key in enumerate(probed_keys):
            columns[card][key].take_probed(group, slice(place, None, len(probed_keys)))
        for place, key in enumerate(compared_keys):
            columns[card][key].take_compared(group, slice(place, None, len(compared_keys)))
    return [
        {
            "card": card,
            "gpus": gpus[card],
            "worse": worse[card],
            "figures": [
                _key_fields(key) | column.summary() for key, column in columns[card].items()
            ],
        }
        for card in sorted(columns, key=lambda card: (-worse[card], -gpus[card]))
    ]


def topic_notes() -> dict[str, str]:
    """Return the text under the heading of each topic, which is a probe's name or RATES_TOPIC."""
    notes = {name: note for each in stage_types() for name, note in each.measure_notes.items()}
    return {RATES_TOPIC: "The burn's loads and links. More is better.", **notes}


def detailed_hosts(hosts: Sequence[HostReport], worst_ranks: Mapping[int, Rank]) -> list[int]:
    """Return the numbers of the worst hosts, for which the page has each GPU's figures."""

    def badness(number: int) -> tuple[int, bool, float]:
        result, worse = worst_ranks.get(number, (0, 0))
        return result, hosts[number].verdict != "pass", worse

    numbers = [number for number, host in enumerate(hosts) if has_figures(host)]
    return sorted(sorted(numbers, key=badness, reverse=True)[:DETAILED_HOSTS])


def by_gpu(host: HostReport) -> dict[str, Any]:
    """Return each GPU's row, or None, for each of `keys`. `ownFigure` in figures.js reads a row."""
    ranked = RankedFigures.of(host)
    probed, compared = _probed_by_gpu(host), _compared_by_gpu(ranked)
    probes = list(fields_of(host.probes, *_PROBED))
    figures = list(fields_of(ranked.figures, *_COMPARED[1:], "peer"))

    def row(as_probed: int | None, as_compared: int | None) -> tuple[Any, ...] | None:
        spread = None if as_probed is None else rounded(probes[as_probed][1], ".3g")
        if as_compared is None:
            return None if as_probed is None else (rounded(probes[as_probed][0]), spread)
        before, after, worse, limit, noise, peer = figures[as_compared]
        after, before, limit = map(rounded, (after, before, limit))
        worse, noise = rounded(worse, _PERCENT), rounded(noise, _PERCENT)
        return after, spread, before, worse, limit, noise, ranked.outcomes[as_compared], peer

    keys = list(dict.fromkeys(chain(*probed.values(), *compared.values())))
    rows = [
        (index, [row(probed[index].get(key), compared[index].get(key)) for key in keys])
        for index in sorted({*probed, *compared})
    ]
    return {"keys": list(map(_key_fields, keys)), "gpus": rows}


def rounded(value: float, form: str = _VALUE) -> float | None:
    """Return None in place of infinity, which JSON lacks and rounding can produce."""
    return result if math.isfinite(result := float(format(value, form))) else None


def _probed_by_gpu(host: HostReport) -> _Positions:
    """Keep the last run of each figure."""
    gpus: _Positions = defaultdict(dict)
    for position, (gpu, key) in enumerate(_gpus_and_keys(host.probes)):
        gpus[gpu][key] = position
    return gpus


def _compared_by_gpu(ranked: RankedFigures) -> _Positions:
    """Keep the worst run or peer of each figure."""
    gpus: _Positions = defaultdict(dict)
    for (gpu, key), position in ranked.worst_by(_gpus_and_keys(ranked.figures)).items():
        gpus[gpu][key] = position
    return gpus


def _gpus_and_keys(figures: Sequence[object]) -> Iterable[tuple[int, _Key]]:
    return zip(column_of(figures, "gpu"), fields_of(figures, *_KEY_FIELDS), strict=True)


def _key_fields(key: _Key) -> dict[str, Any]:
    return dict(zip(_KEY_FIELDS, key, strict=True))


def _min_median_max(values: Sequence[float], form: str = _VALUE) -> list[float | None]:
    return [rounded(each, form) for each in (min(values), statistics.median(values), max(values))]
