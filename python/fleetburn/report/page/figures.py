"""The probes' figures, and all that a baseline was compared in, summed up for assets/figures.js."""

import math
import statistics
from array import array
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain
from operator import attrgetter, truediv
from typing import Any

from ...model.report import Compared, HostReport, Probed
from .standings import card_name

DETAILED_HOSTS = 100  # the page holds only so many hosts' own figures

Gravity = tuple[int, float]

_RANKS = {"same": 0, "better": 0, "noisy": 0, "unclear": 1, "regression": 2}
_VALUE, _PERCENT = ".4g", ".1f"  # as the page shows them
_KEY_FIELDS = ("stage", "name", "size", "size_unit", "unit")
_KEY = attrgetter(*_KEY_FIELDS)
_PROBED = attrgetter("median", "spread")
_COMPARED = attrgetter("gpu", "before", "after", "worse_percent", "limit_percent", "noise_percent")
_Key = tuple[str, str | None, int | None, str, str]


def outcome(figure: Compared) -> str:
    """Most hosts have figures that are unclear but within their limits, and those are not worse."""
    if figure.result == "unclear" and figure.worse_percent <= figure.limit_percent:
        return "noisy"
    return figure.result


def gravity(figure: Compared) -> Gravity:
    """Its result, and how many limits worse it is: a tail may move much further than a rate."""
    return _RANKS[outcome(figure)], figure.worse_percent / figure.limit_percent


def has_figures(host: HostReport) -> bool:
    return bool(host.probes or (host.baseline and host.baseline.figures))


class _Column:
    """One figure of each of some like GPUs. A fleet has a million, so they are flat arrays."""

    def __init__(self) -> None:
        self.probed = array("d")  # each GPU's _PROBED
        self.compared = array("d")  # each GPU's _COMPARED
        self.results: list[str] = []
        self.hosts = array("I")

    def summary(self) -> dict[str, Any]:
        """Where some GPUs were compared with a baseline, of those alone."""
        medians, spreads = self.probed[0::2], self.probed[1::2]
        spread = short(statistics.median(spreads)) if spreads else None
        if not self.results:
            return {"after": _range(medians), "spread": spread, "results": {}}
        gpus, before, after, worse, limits, noise = (self.compared[n::6] for n in range(6))
        gravities = list(
            zip(map(_RANKS.get, self.results), map(truediv, worse, limits), strict=True)
        )
        worst = gravities.index(max(gravities))
        return {
            "before": _range(before),
            "after": _range(after),
            "spread": spread,
            "worse": _range(worse, _PERCENT),
            "limit": short(limits[worst]),
            "noise": short(statistics.median(noise), _PERCENT),
            "results": Counter(self.results),
            "worst": (self.hosts[worst], int(gpus[worst]), short(worse[worst], _PERCENT)),
        }


def by_model(hosts: Sequence[HostReport]) -> list[dict[str, Any]]:
    """The model with the most GPUs that got worse comes first, and then the most common."""
    columns: dict[str, dict[_Key, _Column]] = defaultdict(lambda: defaultdict(_Column))
    gpus, worse = Counter[str](), Counter[str]()
    for number, host in enumerate(hosts):
        probed, compared = _probed(host), _compared(host)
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
            "figures": [_named(key) | column.summary() for key, column in columns[card].items()],
        }
        for card in sorted(columns, key=lambda card: (-worse[card], -gpus[card]))
    ]


def detailed(hosts: Sequence[HostReport], gravest: Mapping[int, Gravity]) -> list[int]:
    """The numbers of the hosts whose own figures the page holds: those that fared worst."""

    def fared(number: int) -> tuple[int, bool, float]:
        result, worse = gravest.get(number, (0, 0))
        return result, hosts[number].verdict != "pass", worse

    numbers = [number for number, host in enumerate(hosts) if has_figures(host)]
    return sorted(sorted(numbers, key=fared, reverse=True)[:DETAILED_HOSTS])


def of_host(host: HostReport) -> dict[str, Any]:
    """Each GPU has a row for each of `keys`, or None. `ownFigure` in figures.js reads the rows."""
    probed, compared = _probed(host), _compared(host)
    keys = list(dict.fromkeys(chain(*probed.values(), *compared.values())))
    rows = [
        (index, [_row(probed[index].get(key), compared[index].get(key)) for key in keys])
        for index in sorted({*probed, *compared})
    ]
    return {"keys": list(map(_named, keys)), "gpus": rows}


def short(value: float, form: str = _VALUE) -> float | None:
    """JSON has no infinity, and rounding may make one."""
    rounded = float(format(value, form))
    return rounded if math.isfinite(rounded) else None


def _probed(host: HostReport) -> dict[int, dict[_Key, Probed]]:
    """A GPU counts once in a figure: by its last run."""
    gpus: dict[int, dict[_Key, Probed]] = defaultdict(dict)
    for figure in host.probes:
        gpus[figure.gpu][_KEY(figure)] = figure
    return gpus


def _compared(host: HostReport) -> dict[int, dict[_Key, Compared]]:
    """A GPU counts once in a figure: by its worst run or peer."""
    gpus: dict[int, dict[_Key, Compared]] = defaultdict(dict)
    for figure in host.baseline.figures if host.baseline else ():
        own, key = gpus[figure.gpu], _KEY(figure)
        other = own.setdefault(key, figure)
        if other is not figure and gravity(figure) > gravity(other):
            own[key] = figure
    return gpus


def _named(key: _Key) -> dict[str, Any]:
    return dict(zip(_KEY_FIELDS, key, strict=True))


def _row(probed: Probed | None, figure: Compared | None) -> tuple[Any, ...] | None:
    spread = short(probed.spread, ".3g") if probed else None
    if figure is None:
        return (short(probed.median), spread) if probed else None
    after, before, limit = map(short, (figure.after, figure.before, figure.limit_percent))
    worse, noise = short(figure.worse_percent, _PERCENT), short(figure.noise_percent, _PERCENT)
    return after, spread, before, worse, limit, noise, outcome(figure), figure.peer


def _range(values: Sequence[float], form: str = _VALUE) -> list[float | None]:
    return [short(each, form) for each in (min(values), statistics.median(values), max(values))]
