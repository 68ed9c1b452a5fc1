"""Summarises the probes' figures and the comparisons with a baseline, for assets/figures.js."""

import math
import statistics
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from operator import attrgetter, truediv
from typing import Any

from ...model.report import Compared, HostReport, Probed
from ...model.stage_types import stage_types
from .gpu_rates import card_name

DETAILED_HOSTS = 100  # the page has the figures of each GPU for only this many hosts
RATES_TOPIC = "rates"  # all stages' rates share a topic, as in `topicOf` in assets/figures.js

Rank = tuple[int, float]

_RANKS = {"same": 0, "better": 0, "noisy": 0, "unclear": 1, "regression": 2}
_VALUE, _PERCENT = ".4g", ".1f"  # the precision that the page shows
_KEY_FIELDS = ("stage", "name", "size", "size_unit", "unit")
_KEY = attrgetter(*_KEY_FIELDS)
_PROBED = attrgetter("median", "spread")
_COMPARED = attrgetter("gpu", "before", "after", "worse_percent", "limit_percent", "noise_percent")
_Key = tuple[str, str | None, int | None, str, str]


def outcome(figure: Compared) -> str:
    """Return its result, but "noisy" if it is unclear and within its limit, as is common."""
    if figure.result == "unclear" and figure.worse_percent <= figure.limit_percent:
        return "noisy"
    return figure.result


def rank(figure: Compared) -> Rank:
    """Return a sort key: the outcome, then the change as a multiple of the figure's own limit."""
    return _RANKS[outcome(figure)], figure.worse_percent / figure.limit_percent


def has_figures(host: HostReport) -> bool:
    return bool(host.probes or (host.baseline and host.baseline.figures))


class _Column:
    """Holds one figure for all GPUs of a model, in flat arrays since a fleet has a million."""

    def __init__(self) -> None:
        self.probed = array("d")  # each GPU's _PROBED
        self.compared = array("d")  # each GPU's _COMPARED
        self.results: list[str] = []
        self.hosts = array("I")

    def summary(self) -> dict[str, Any]:
        """Summarise the GPUs that were compared with a baseline, or all of them if none was."""
        medians, spreads = self.probed[0::2], self.probed[1::2]
        spread = rounded(statistics.median(spreads)) if spreads else None
        if not self.results:
            return {"after": _min_median_max(medians), "spread": spread, "results": {}}
        gpus, before, after, worse, limits, noise = (self.compared[n::6] for n in range(6))
        ranks = list(zip(map(_RANKS.get, self.results), map(truediv, worse, limits), strict=True))
        worst = ranks.index(max(ranks))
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
    columns: dict[str, dict[_Key, _Column]] = defaultdict(lambda: defaultdict(_Column))
    gpus, worse = Counter[str](), Counter[str]()
    for number, host in enumerate(hosts):
        probed, compared = _probed_by_gpu(host), _compared_by_gpu(host)
        for gpu in host.gpus:
            if gpu.index not in probed and gpu.index not in compared:
                continue
            card = card_name(gpu.name, gpu.power_limit_w, host.simulated)
            of_card = columns[card]
            for key, measured in probed[gpu.index].items():
                of_card[key].probed.extend(_PROBED(measured))
            for key, figure in compared[gpu.index].items():
                column = of_card[key]
                column.compared.extend(_COMPARED(figure))
                column.results.append(outcome(figure))
                column.hosts.append(number)
            gpus[card] += 1
            worse[card] += "regression" in [each.result for each in compared[gpu.index].values()]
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
    probed, compared = _probed_by_gpu(host), _compared_by_gpu(host)
    keys = list(dict.fromkeys(chain(*probed.values(), *compared.values())))
    rows = [
        (index, [_row(probed[index].get(key), compared[index].get(key)) for key in keys])
        for index in sorted({*probed, *compared})
    ]
    return {"keys": list(map(_key_fields, keys)), "gpus": rows}


def rounded(value: float, form: str = _VALUE) -> float | None:
    """Return None in place of infinity, which JSON lacks and rounding can produce."""
    return result if math.isfinite(result := float(format(value, form))) else None


def _probed_by_gpu(host: HostReport) -> dict[int, dict[_Key, Probed]]:
    """Keep the last run of each figure."""
    gpus: dict[int, dict[_Key, Probed]] = defaultdict(dict)
    for figure in host.probes:
        gpus[figure.gpu][_KEY(figure)] = figure
    return gpus


def _compared_by_gpu(host: HostReport) -> dict[int, dict[_Key, Compared]]:
    """Keep the worst run or peer of each figure."""
    gpus: dict[int, dict[_Key, Compared]] = defaultdict(dict)
    for figure in host.baseline.figures if host.baseline else ():
        own, key = gpus[figure.gpu], _KEY(figure)
        other = own.setdefault(key, figure)
        if other is not figure and rank(figure) > rank(other):
            own[key] = figure
    return gpus


def _key_fields(key: _Key) -> dict[str, Any]:
    return dict(zip(_KEY_FIELDS, key, strict=True))


def _row(probed: Probed | None, figure: Compared | None) -> tuple[Any, ...] | None:
    spread = rounded(probed.spread, ".3g") if probed else None
    if figure is None:
        return (rounded(probed.median), spread) if probed else None
    after, before, limit = map(rounded, (figure.after, figure.before, figure.limit_percent))
    worse, noise = rounded(figure.worse_percent, _PERCENT), rounded(figure.noise_percent, _PERCENT)
    return after, spread, before, worse, limit, noise, outcome(figure), figure.peer


def _min_median_max(values: Sequence[float], form: str = _VALUE) -> list[float | None]:
    return [rounded(each, form) for each in (min(values), statistics.median(values), max(values))]
