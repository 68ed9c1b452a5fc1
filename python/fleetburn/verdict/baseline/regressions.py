"""Reports `regression` and `unclear`, at most one for each GPU however much of it got worse."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace

from ...model.finding import Advice, Finding
from ...model.record import Record, Workload
from ...model.report import AgainstBaseline, Remeasured
from ..by_stage import StageFinding
from ..columns import column_of, with_column
from ..digits import rounded
from ..rates.cpu_wait import as_busy
from ..rates.whole_host import merged_for_host
from .digests import judge_digests
from .figures import Entry
from .host import HostComparison
from .noise import REPEAT
from .phrases import amount, full_name, how_much, in_turn
from .rule import is_widespread

_UNDO = "Undo what changed since the baseline and retest, to see whether that is the cause."
_ADVICE = Advice("fix_software", _UNDO)
_ADVICE_ON_A_VM = Advice(
    "fix_software",
    f"{_UNDO} This is a virtual machine, so other guests of its server can also cause this. "
    "If nothing changed, or undoing it does not help, retest later or while they are idle.",
)
_AT_TIMES = "so another guest may share the CPU core, or the driver may be slow at times"


def find_regressions(
    hosts: Sequence[tuple[Record, HostComparison]],
) -> Iterator[tuple[str, AgainstBaseline, list[Finding]]]:
    """Finish each host's comparison. An outlier is a regression if most of its peers share it."""
    ran, worse = Counter[Hashable](), Counter[Hashable]()
    for record, host in hosts:
        group = _peer_group(record)
        ran.update({(group, stage): count for stage, count in host.ran.items()})
        clear = (entry for entry in host.worse.values() if entry.is_worse)
        worse.update((group, e.workload.name, e.name, e.size) for e in clear)
    on_checksums = judge_digests([host.checksums for _, host in hosts])
    for (record, host), unequal in zip(hosts, on_checksums, strict=True):
        group, against = _peer_group(record), host.against
        widespread = {
            index: e._replace(result="regression")
            for index, e in host.worse.items()
            if e.is_outlier
            and is_widespread(
                worse[group, e.workload.name, e.name, e.size], ran[group, e.workload.name]
            )
        }
        if widespread:
            numbered = enumerate(column_of(against.figures, "result"))
            results = ["regression" if index in widespread else old for index, old in numbered]
            against = replace(against, figures=with_column(against.figures, "result", results))
        losses = _findings(host.worse | widespread, against.remeasured)
        yield record.host, against, [*host.findings, *unequal, *losses]


def _peer_group(record: Record) -> Hashable:
    models = frozenset(gpu.identity.name for gpu in record.gpus)
    return record.simulated, record.facts and record.facts.driver, models


def _findings(entries: Mapping[int, Entry], again: Sequence[Remeasured]) -> list[Finding]:
    worst_first = sorted(entries.values(), key=lambda e: -e.change.worse / e.change.limit)
    found: dict[int | None, Finding] = {}
    for result in ("regression", "unclear"):
        stages: dict[tuple[int, Workload], list[Entry]] = defaultdict(list)
        for entry in worst_first:
            if entry.result == result and not entry.cpu_wait:
                stages[entry.gpu, entry.workload].append(entry)
        for finding in merged_for_host([_stage_finding(each, again) for each in stages.values()]):
            found.setdefault(finding.gpu, finding)
    excused = [_stage_finding([entry], again) for entry in worst_first if entry.cpu_wait]
    return [*found.values(), *merged_for_host(excused)]


def _stage_finding(entries: Sequence[Entry], again: Sequence[Remeasured]) -> StageFinding:
    worst, more = entries[0], len(entries) - 1
    workload, c = worst.workload, worst.compared
    message = (
        f"{full_name(workload, c)} went from {amount(c.before)} to {amount(c.after)} {c.unit}, "
        f"{how_much(c.worse_percent, c.unit)} worse than the baseline; the limit is "
        f"{how_much(c.limit_percent, c.unit)} and the noise {how_much(c.noise_percent, c.unit)}"
    )
    if worst.only_at_times:
        message += ". Its best rounds matched the baseline's, "
        message += _AT_TIMES if worst.is_outlier else "but most GPUs got worse"
    elif worst.is_outlier:
        message += ", but no other measurement confirms it"
    for each in again:
        if (each.gpu, each.stage, each.name, each.size) == worst.key:
            message += f". It was measured again: {in_turn(each.values)} {c.unit}"
            came_within_limit = min(each.values) <= c.before * (1 + c.limit_percent / 100)
            if came_within_limit and not each.recovered and worst.before.kind == "latency":
                message += "; one value within the limit was not enough to clear it"
    if more:
        message += f". {more} more measurement{'' if more == 1 else 's'} of this stage got worse"
    # The value that would be worse by exactly the limit.
    limit = rounded(c.before + (c.after - c.before) * c.limit_percent / c.worse_percent)
    if c.result == "regression":
        advice = _ADVICE_ON_A_VM if worst.may_be_from_shared_core else _ADVICE
        finding = Finding.of("regression", "fail", c.gpu, message, advice, c.after, limit)
    else:
        finding = Finding.of("unclear", "warn", c.gpu, message, REPEAT, c.after, limit)
    return StageFinding(workload, as_busy(finding, worst.cpu_wait) if worst.cpu_wait else finding)
