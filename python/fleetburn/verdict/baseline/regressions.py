"""`regression` and `unclear`: at most one for each GPU, however many of its figures are worse."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...model.finding import Finding
from ...model.record import Record, Workload
from ...model.report import AgainstBaseline, Compared
from ..by_stage import StageFinding, one_for_each_gpu
from ..digits import rounded
from ..packed import packed
from ..rates.cpu_wait import as_busy
from .figures import Entry
from .host import HostComparison
from .noise import REPEAT
from .phrases import amount, full_name, how_much
from .rule import is_widespread

_GO_BACK = (
    "Look at what changed since the baseline. Undo that and retest, to see if it is the cause."
)


def settle(
    hosts: Sequence[tuple[Record, HostComparison]],
) -> Iterator[tuple[str, AgainstBaseline, list[Finding]]]:
    """Given each host's outline. A figure that is worse on most like GPUs is no stray."""
    ran, worse = Counter[Hashable](), Counter[Hashable]()
    for record, host in hosts:
        like = _like(record)
        ran.update({(like, stage): count for stage, count in host.ran.items()})
        clear = (e.compared for e in host.worse.values() if e.change.beyond(1) and not e.excuse)
        worse.update((like, c.stage, c.name, c.size) for c in clear)
    for record, host in hosts:
        like, against = _like(record), host.against
        strays = {place: entry.compared for place, entry in host.worse.items() if entry.is_stray}
        widespread = {
            place: host.worse[place]._replace(compared=replace(c, result="regression"))
            for place, c in strays.items()
            if is_widespread(worse[like, c.stage, c.name, c.size], ran[like, c.stage])
        }
        if widespread:
            against = replace(against, figures=_with(against.figures, widespread))
        yield record.host, against, [*host.findings, *_findings(host.worse | widespread)]


def _like(record: Record) -> Hashable:
    models = frozenset(gpu.identity.name for gpu in record.gpus)
    return record.simulated, record.facts and record.facts.driver, models


def _with(figures: Sequence[Compared], entries: Mapping[int, Entry]) -> Sequence[Compared]:
    return packed(entries[n].compared if n in entries else old for n, old in enumerate(figures))


def _findings(entries: Mapping[int, Entry]) -> list[Finding]:
    worst_first = sorted(
        entries.values(), key=lambda e: -e.compared.worse_percent / e.compared.limit_percent
    )
    found: dict[int | None, Finding] = {}
    for result in ("regression", "unclear"):
        stages: dict[tuple[int, Workload], list[Entry]] = defaultdict(list)
        for entry in worst_first:
            if entry.compared.result == result and not entry.excuse:
                stages[entry.compared.gpu, entry.workload].append(entry)
        for finding in one_for_each_gpu([_of_stage(each) for each in stages.values()]):
            found.setdefault(finding.gpu, finding)
    excused = [_of_stage([entry]) for entry in worst_first if entry.excuse]
    return [*found.values(), *one_for_each_gpu(excused)]


def _of_stage(entries: Sequence[Entry]) -> StageFinding:
    worst, more = entries[0], len(entries) - 1
    workload, c = worst.workload, worst.compared
    message = (
        f"{full_name(workload, c)} went from {amount(c.before)} to {amount(c.after)} {c.unit}, "
        f"{how_much(c.worse_percent, c.unit)} worse than its baseline; the limit is "
        f"{how_much(c.limit_percent, c.unit)} and the noise {how_much(c.noise_percent, c.unit)}"
    )
    message += ", but no other figure bears it out" * worst.is_stray
    if more:
        message += f". {more} more of that stage's figures {'is' if more == 1 else 'are'} worse"
    # The figure that is worse by just the limit.
    limit = rounded(c.before + (c.after - c.before) * c.limit_percent / c.worse_percent)
    if c.result == "regression":
        finding = Finding("regression", "fail", c.gpu, message, _GO_BACK, c.after, limit)
    else:
        finding = Finding("unclear", "warn", c.gpu, message, REPEAT, c.after, limit)
    return StageFinding(workload, as_busy(finding, worst.excuse) if worst.excuse else finding)
