"""The summary's part on the baseline: what changed, and how each stage did on all hosts."""

import statistics
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping

from ..model.report import AgainstBaseline, Compared, Report
from ..verdict.baseline.differences import LIBRARIES
from ..verdict.baseline.phrases import figure_name, how_much
from .wording import counted, table, utc

_VALUES_SHOWN = 5  # of one kind of change
_RESULTS = ("regression", "unclear", "better")


class _Stage:
    def __init__(self) -> None:
        self.results = Counter[str]()
        self.changes = array("d")
        self.worst: tuple[float, str, Compared] | None = None  # by the share of its limit

    def add(self, host: str, figure: Compared) -> None:
        self.results[figure.result] += 1
        self.changes.append(figure.worse_percent)
        share = figure.worse_percent / figure.limit_percent
        if self.worst is None or share > self.worst[0]:
            self.worst = share, host, figure


def baseline_blocks(report: Report) -> Iterator[list[str]]:
    hosts = {name: host.baseline for name, host in report.hosts.items() if host.baseline}
    if not hosts:
        return
    stages: dict[str, _Stage] = defaultdict(_Stage)
    gpus = set()
    for name, against in hosts.items():
        for figure in against.figures:
            stages[figure.stage].add(name, figure)
            gpus.add((name, figure.gpu))
    yield [*_heading(report, hosts, len(gpus)), *_stage_table(stages, len(hosts) > 1)]
    if changed := _changed(hosts):
        yield changed
    elif gpus:
        yield ["Nothing else that is recorded has changed since the baseline, not even the driver."]


def _heading(report: Report, hosts: Mapping[str, AgainstBaseline], gpus: int) -> list[str]:
    taken = min((each.taken_at for each in hosts.values() if each.taken_at), default=None)
    figures = counted(sum(len(each.figures) for each in hosts.values()), "figure")
    digests = counted(sum(each.digests for each in hosts.values()), "digest")
    lines = [
        f"Against the baseline{f' of {utc(taken)}' if taken else ''}: compared {figures} and "
        f"{digests}, on {gpus} of {counted(report.totals.gpus, 'GPU')}."
    ]
    if report.only_in_baseline:
        lines.append(
            f"Not in this run: {counted(report.only_in_baseline, 'host')} of the baseline."
        )
    return lines


def _stage_table(stages: Mapping[str, _Stage], name_hosts: bool) -> list[str]:
    rows = [["STAGE", "FIGURES", "REGRESSED", "UNCLEAR", "BETTER", "MEDIAN", "WORST", "WHERE"]]
    for name, stage in stages.items():
        assert stage.worst
        _, host, worst = stage.worst
        where = (host * name_hosts, f"GPU {worst.gpu}", figure_name(worst))
        rows.append(
            [
                name,
                str(len(stage.changes)),
                *(str(stage.results[result] or "-") for result in _RESULTS),
                _change(statistics.median(stage.changes), worst.unit),
                _change(worst.worse_percent, worst.unit),
                ", ".join(filter(None, where)),
            ]
        )
    return table(rows) if stages else []


def _change(worse_percent: float, unit: str) -> str:
    if abs(worse_percent) < 0.05:
        return "same"
    return f"{how_much(worse_percent, unit)} {'worse' if worse_percent > 0 else 'better'}"


def _changed(hosts: Mapping[str, AgainstBaseline]) -> list[str]:
    """An upgrade changes every host alike, so each change is said once."""
    where: dict[str, dict[tuple[str, str], list[tuple[str, int | None]]]]
    where = defaultdict(lambda: defaultdict(list))
    for name, against in hosts.items():
        for each in against.differences:
            where[each.what][each.before or "-", each.after or "-"].append((name, each.gpu))
    rows = [["CHANGED", "FROM", "TO", "ON"]]
    for what, changes in where.items():
        commonest = sorted(changes, key=lambda change: -len(changes[change]))
        rows += [[what, *change, _places(changes[change])] for change in commonest[:_VALUES_SHOWN]]
        if rest := [place for change in commonest[_VALUES_SHOWN:] for place in changes[change]]:
            rows.append([what, "others", "", _places(rest)])
    loud = "THE CUDA LIBRARIES CHANGED, so a difference may not be the driver's."
    return table(rows) + [loud] * (LIBRARIES in where) if where else []


def _places(places: list[tuple[str, int | None]]) -> str:
    hosts, (first, gpu) = len({host for host, _ in places}), places[0]
    on = first if hosts == 1 else f"{hosts} hosts"
    if gpu is None:
        return on
    return f"GPU {gpu} of {on}" if len(places) == 1 else f"{len(places)} GPUs of {on}"
