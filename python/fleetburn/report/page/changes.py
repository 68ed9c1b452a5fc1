"""The page's words about a baseline: what is not as it was, and what got worse."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...model.report import Compared, Difference, HostReport
from .figures import Gravity, gravity, outcome, short
from .overview import counted, some_of

_Place = tuple[int, int | None]  # a host's number, and a GPU's index or None for the whole host
_RATES = "rates"  # `topicOf` in assets/figures.js names them alike


@dataclass(frozen=True)
class Change:
    before: str | None
    after: str | None
    where: str


@dataclass
class WorseStage:
    """The figures of one stage that are past their limits."""

    worst: Compared
    host: int  # of `worst`: its number on the page, and its name
    host_name: str
    regressed: set[_Place] = field(default_factory=set)
    unclear: set[_Place] = field(default_factory=set)


@dataclass(frozen=True)
class Changes:
    taken_at: float | None
    gpus: int  # that were compared
    figures: int
    noisy: int  # figures that are within their limits, but too noisy to prove it
    digests: int
    worse_gpus: int
    worse_hosts: int
    unclear_gpus: int  # of the others
    not_compared: str  # where, if anywhere
    differences: dict[str, list[Change]]  # by what differs, the most common first
    stages: list[WorseStage]  # the gravest first
    gravest: dict[int, Gravity]  # by host
    # For the map, by host, GPU and probe: how many limits worse its worst figure is.
    glance: dict[int, dict[int, dict[str, float | None]]]


def changes(names: Sequence[str], hosts: Sequence[HostReport]) -> Changes | None:
    """None without a baseline."""
    if not (baselines := {n: host.baseline for n, host in enumerate(hosts) if host.baseline}):
        return None
    stages: dict[str, WorseStage] = {}
    gravest, glance, noisy = {}, {}, 0
    for number, against in baselines.items():
        figures = list(against.figures)
        noisy += list(map(outcome, figures)).count("noisy")
        if worst := _worst_of_each_stage(figures):
            gravest[number], glance[number] = max(map(gravity, worst)), _glance(worst)
            _add_worse(stages, number, names[number], worst)
    others: list[_Place] = []
    for number, host in enumerate(hosts):
        left = [(number, g.index) for g in host.gpus if g.index not in glance.get(number, ())]
        others += left if number in glance else [(number, None)]
    worse = {place for stage in stages.values() for place in stage.regressed}
    return Changes(
        taken_at=min(filter(None, (each.taken_at for each in baselines.values())), default=None),
        gpus=sum(map(len, glance.values())),
        figures=sum(len(each.figures) for each in baselines.values()),
        noisy=noisy,
        digests=sum(each.digests for each in baselines.values()),
        worse_gpus=len(worse),
        worse_hosts=len({number for number, _ in worse}),
        unclear_gpus=len({place for stage in stages.values() for place in stage.unclear} - worse),
        not_compared=_where(others, names, hosts) if others else "",
        differences=_differences(names, hosts),
        stages=sorted(
            stages.values(), key=lambda s: (len(s.regressed), gravity(s.worst)), reverse=True
        ),
        gravest=gravest,
        glance=glance,
    )


def _worst_of_each_stage(figures: Sequence[Compared]) -> list[Compared]:
    """On each GPU."""
    stages: dict[tuple[int, str], list[Compared]] = defaultdict(list)
    for figure in figures:
        stages[figure.gpu, figure.stage].append(figure)
    return [max(each, key=gravity) for each in stages.values()]


def _glance(worst: Sequence[Compared]) -> dict[int, dict[str, float | None]]:
    gpus: dict[int, dict[str, float | None]] = defaultdict(dict)
    for figure in sorted(worst, key=gravity):  # so that the gravest rate is the one that stays
        topic = _RATES if figure.name is None else figure.stage
        gpus[figure.gpu][topic] = short(gravity(figure)[1], ".2f")
    return gpus


def _add_worse(
    stages: dict[str, WorseStage], number: int, name: str, worst: Sequence[Compared]
) -> None:
    for figure in worst:
        if outcome(figure) in ("regression", "unclear"):
            stage = stages.setdefault(figure.stage, WorseStage(figure, number, name))
            if gravity(figure) > gravity(stage.worst):
                stage.worst, stage.host, stage.host_name = figure, number, name
            places = stage.regressed if figure.result == "regression" else stage.unclear
            places.add((number, figure.gpu))


def _title(difference: Difference) -> str:
    if difference.what != "GPU":
        return difference.what
    if difference.before and difference.after:
        return "GPU replaced"
    return "GPU added" if difference.after else "GPU gone"


def _differences(names: Sequence[str], hosts: Sequence[HostReport]) -> dict[str, list[Change]]:
    """A fleet is upgraded alike, so each is said once."""
    alike: dict[tuple[str, str | None, str | None], list[_Place]] = defaultdict(list)
    for number, host in enumerate(hosts):
        for each in host.baseline.differences if host.baseline else ():
            alike[_title(each), each.before, each.after].append((number, each.gpu))
    found: dict[str, list[Change]] = defaultdict(list)
    for (what, before, after), places in sorted(alike.items(), key=lambda item: -len(item[1])):
        found[what].append(Change(before, after, _where(places, names, hosts)))
    return found


def _where(places: Sequence[_Place], names: Sequence[str], hosts: Sequence[HostReport]) -> str:
    by_host: dict[int, set[int | None]] = defaultdict(set)
    for number, gpu in places:
        by_host[number].add(gpu)
    parts, whole = [], 0
    for number, own in by_host.items():
        if None in own or (len(own) > 1 and own == {gpu.index for gpu in hosts[number].gpus}):
            parts.append(names[number])
            whole += 1
        else:
            gpus = sorted(gpu for gpu in own if gpu is not None)
            parts.append(f"{names[number]} GPU {'+'.join(map(str, gpus))}")
    if whole == len(hosts) > 1:
        return f"all {counted(whole, 'host')}"
    return f"{counted(len(parts), 'host')}: " * (len(parts) > 2) + some_of(parts)
