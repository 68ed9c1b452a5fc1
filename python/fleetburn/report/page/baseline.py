"""Summarises the comparison with a baseline for the page: what changed, and what got worse."""

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from ...model.report import Compared, Difference, HostReport, Remeasured
from ...verdict.columns import column_of, fields_of
from .figures import RATES_TOPIC, Rank, RankedFigures, rounded
from .overview import counted, first_few
from .places import Place, gpus_by_host, place_name

_WorstOfStages = Mapping[tuple[int, str], int]  # the position of a figure, by GPU and stage


@dataclass(frozen=True)
class ChangedValue:
    before: str | None
    after: str | None
    where: str


@dataclass
class WorseStage:
    """Collects the GPUs on which a stage has a figure past its limit."""

    rank: Rank  # this and the next three are about its worst figure
    host_name: str
    figures: Sequence[Compared]  # of that host
    position: int
    regressed: set[Place] = field(default_factory=set)
    unclear: set[Place] = field(default_factory=set)

    @functools.cached_property
    def worst(self) -> Compared:
        return self.figures[self.position]


@dataclass(frozen=True)
class BaselineSummary:
    taken_at: float | None
    gpus: int  # the number that were compared
    figures: int
    noisy: int  # figures that are within their limits, but too noisy to prove it
    recovered: list[tuple[str, Remeasured]]  # with their hosts' names
    checksums: int
    worse_gpus: int
    worse_hosts: int
    unclear_gpus: int  # among those that did not get worse
    not_compared: str  # names the hosts and GPUs, if there are any
    differences: dict[str, list[ChangedValue]]  # by what changed, most common first
    stages: list[WorseStage]  # worst first
    worst_ranks: dict[int, Rank]  # by host
    # By host, GPU and topic: the change of the worst figure, as a multiple of its limit.
    map_values: dict[int, dict[int, dict[str, float | None]]]


def summarise_baseline(names: Sequence[str], hosts: Sequence[HostReport]) -> BaselineSummary | None:
    """Return None if the run has no baseline."""
    if not (baselines := {n: host.baseline for n, host in enumerate(hosts) if host.baseline}):
        return None
    stages: dict[str, WorseStage] = {}
    worst_ranks, map_values, noisy = {}, {}, 0
    for number, against in baselines.items():
        ranked = RankedFigures(against.figures)
        noisy += ranked.outcomes.count("noisy")
        if worst := ranked.worst_by(fields_of(against.figures, "gpu", "stage")):
            worst_ranks[number], map_values[number] = max(ranked.ranks), _map_values(ranked, worst)
            _add_worse(stages, number, names[number], ranked, worst)
    not_compared: list[Place] = []
    for number, host in enumerate(hosts):
        left = [(number, g.index) for g in host.gpus if g.index not in map_values.get(number, ())]
        not_compared += left if number in map_values else [(number, None)]
    worse = {place for stage in stages.values() for place in stage.regressed}
    return BaselineSummary(
        taken_at=min(filter(None, (each.taken_at for each in baselines.values())), default=None),
        gpus=sum(map(len, map_values.values())),
        figures=sum(len(each.figures) for each in baselines.values()),
        noisy=noisy,
        recovered=[
            (names[number], each)
            for number, against in baselines.items()
            for each in against.remeasured
            if each.recovered
        ],
        checksums=sum(each.digests for each in baselines.values()),
        worse_gpus=len(worse),
        worse_hosts=len({number for number, _ in worse}),
        unclear_gpus=len({place for stage in stages.values() for place in stage.unclear} - worse),
        not_compared=_where_text(not_compared, names, hosts) if not_compared else "",
        differences=_differences(names, hosts),
        stages=sorted(stages.values(), key=lambda s: (len(s.regressed), s.rank), reverse=True),
        worst_ranks=worst_ranks,
        map_values=map_values,
    )


def _map_values(ranked: RankedFigures, worst: _WorstOfStages) -> dict[int, dict[str, float | None]]:
    gpus: dict[int, dict[str, float | None]] = defaultdict(dict)
    names = column_of(ranked.figures, "name")
    # The worst of a topic comes last, and is kept.
    for (gpu, stage), position in sorted(worst.items(), key=lambda item: ranked.ranks[item[1]]):
        topic = RATES_TOPIC if names[position] is None else stage
        gpus[gpu][topic] = rounded(ranked.ranks[position][1], ".2f")
    return gpus


def _add_worse(
    stages: dict[str, WorseStage],
    number: int,
    host_name: str,
    ranked: RankedFigures,
    worst: _WorstOfStages,
) -> None:
    for (gpu, name), position in worst.items():
        if (outcome := ranked.outcomes[position]) in ("regression", "unclear"):
            own = WorseStage(ranked.ranks[position], host_name, ranked.figures, position)
            stage = stages.setdefault(name, own)
            if own.rank > stage.rank:
                stage = stages[name] = replace(
                    own, regressed=stage.regressed, unclear=stage.unclear
                )
            (stage.regressed if outcome == "regression" else stage.unclear).add((number, gpu))


def _title(difference: Difference) -> str:
    if difference.what != "GPU":
        return difference.what
    if difference.before and difference.after:
        return "GPU replaced"
    return "GPU added" if difference.after else "GPU gone"


def _differences(
    names: Sequence[str], hosts: Sequence[HostReport]
) -> dict[str, list[ChangedValue]]:
    """List each change once, with the hosts that have it, since an upgrade changes all alike."""
    alike: dict[tuple[str, str | None, str | None], list[Place]] = defaultdict(list)
    for number, host in enumerate(hosts):
        for each in host.baseline.differences if host.baseline else ():
            alike[_title(each), each.before, each.after].append((number, each.gpu))
    found: dict[str, list[ChangedValue]] = defaultdict(list)
    for (what, before, after), places in sorted(alike.items(), key=lambda item: -len(item[1])):
        found[what].append(ChangedValue(before, after, _where_text(places, names, hosts)))
    return found


def _where_text(places: Sequence[Place], names: Sequence[str], hosts: Sequence[HostReport]) -> str:
    gpus = gpus_by_host(places, hosts)
    if len(gpus) == len(hosts) > 1 and not any(gpus.values()):
        return f"all {counted(len(hosts), 'host')}"
    parts = [place_name(names[number], own) for number, own in gpus.items()]
    listed = first_few(parts)
    return f"{counted(len(parts), 'host')}: {listed}" if len(parts) > 2 else listed
