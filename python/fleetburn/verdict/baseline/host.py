"""Compares one host with its baseline, as far as that is possible without the other hosts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ...model.finding import Advice, Finding
from ...model.limits import Limits
from ...model.record import Record
from ...model.report import AgainstBaseline, Compared, Difference
from ..checks import is_fabric_test
from ..columns import from_rows
from ..rules.applications import discounted
from .differences import LIBRARIES, differences
from .digests import Checksums, pair_digests, unmatched_digests
from .figures import ANOTHER_BASELINE, MUCH_LONGER, SAME_SETTINGS, Entry, compare_figures
from .noise import hidden_by_a_slow_baseline, noisy_spell, too_noisy
from .pairs import Earlier, Pair, inventory_changes, pair_gpus
from .ports import EarlierPorts, earlier_ports, other_kind_of_run

_KEEP_LIBRARIES = Advice("retest", "To judge a driver, run again with the baseline's libraries.")
_WITH_GPU_STAGES = Advice("retest", "Add stages that burn the GPUs, or leave the baseline out.")
_EARLIER = Advice("retest", "Use an earlier run as the baseline.")


@dataclass(frozen=True)
class HostComparison:
    against: AgainstBaseline
    findings: tuple[Finding, ...]  # all but those on checksums, and on measurements that got worse
    worse: dict[int, Entry]  # those over their limit, by index in `against.figures`
    ran: Counter[str]  # by stage, how many GPUs or pairs of GPUs were compared
    checksums: Checksums
    port_rates: dict[str, float] = field(default_factory=dict)  # the baseline's, in Gb/s


def compare(record: Record, earlier: Earlier, limits: Limits) -> HostComparison:
    record, others = discounted(record), tuple(map(discounted, earlier.others))
    earlier = replace(earlier, own=earlier.own and discounted(earlier.own), others=others)
    own = earlier.own_of(record)
    pairs = pair_gpus(record, earlier)
    inventory = (
        list(inventory_changes(record, earlier, pairs)) if pairs or (own and own.gpus) else []
    )
    findings = [finding for finding, _ in inventory]
    changed = (*differences(record, own, pairs), *(each for _, each in inventory if each))
    entries, checksums = [], pair_digests(record, earlier, pairs)
    other_kind = other_kind_of_run(record, own or next((pair.record for pair in pairs), None))
    ports, remeasured = EarlierPorts({}, [], []), []
    for pair in () if other_kind else pairs:
        own_limits = limits.for_model(pair.now.identity.name)
        own_entries, gaps, again = compare_figures(record, pair, own_limits)
        remeasured += again
        entries += own_entries
        findings += [*gaps, *hidden_by_a_slow_baseline(own_entries, own_limits)]
    if other_kind:
        findings.append(other_kind)
    elif is_fabric_test(record):
        ports = earlier_ports(record, own)
        findings += [*ports.findings, *(_swapped(record, own) if own and ports.rates else ())]
        changed += tuple(ports.differences)
    elif record.gpus and not record.stages and record.all_stages:
        message = "not compared: a baseline judges GPUs, and no stage of this run uses one"
        findings.append(Finding.of("no_baseline", "incomplete", None, message, _WITH_GPU_STAGES))
    elif record.gpus and not pairs:
        message, advice = _why_no_baseline(record, earlier.own)
        findings.append(Finding.of("no_baseline", "incomplete", None, message, advice))
    elif entries:
        findings += _cautions(record, pairs, changed)
        findings += too_noisy(entries)
        findings += noisy_spell(entries, remeasured)
        findings += unmatched_digests(record, pairs)
    began = own.started_at if own else pairs[0].record.started_at if pairs else None
    ran = {(e.workload.name, e.gpu, e.workload.peer) for e in entries}
    figures = from_rows(Compared, map(Entry.row, entries))
    return HostComparison(
        AgainstBaseline(figures, changed, checksums.count, began, tuple(remeasured)),
        tuple(findings),
        {index: entry for index, entry in enumerate(entries) if entry.is_over_limit},
        Counter(stage for stage, *_ in ran),
        checksums,
        ports.rates,
    )


def _why_no_baseline(record: Record, own: Record | None) -> tuple[str, Advice]:
    if own is None:
        return "the baseline has no record of this host or of its GPUs", ANOTHER_BASELINE
    if not own.gpus:
        why = f": {own.problems[0].detail}" if own.problems else ""
        return f"the baseline has no burn of this host{why}", ANOTHER_BASELINE
    if own.simulated != record.simulated:
        now, then = ("simulated", "real") if record.simulated else ("real", "simulated")
        advice = Advice("retest", f"Use a {now} baseline.")
        return f"the GPUs are {now}, but the baseline's were {then}", advice
    return "none of this host's GPUs is in the baseline", Advice("retest", "Take a new baseline.")


def _cautions(
    record: Record, pairs: Sequence[Pair], changed: Sequence[Difference]
) -> Iterator[Finding]:
    """Report whatever makes the comparison less reliable than it looks."""
    for each in changed:
        if each.what == LIBRARIES:
            message = (
                f"the CUDA libraries changed from {each.before} to {each.after}, so the driver "
                "is not the only possible cause of a change, and checksums were not compared"
            )
            yield Finding.of("libraries_changed", "warn", None, message, _KEEP_LIBRARIES)
    then = pairs[0].record
    if all(pair.now == pair.then for pair in pairs) and record.started_at == then.started_at:
        message = "the baseline is this same burn, so the comparison proves nothing"
        yield Finding.of("no_baseline", "incomplete", None, message, _EARLIER)
    yield from _swapped(record, then)
    if record.plan and then.plan:
        now, old = record.plan, then.plan
        shorter, longer = sorted((now.duration_s, old.duration_s))
        if now.profile != old.profile or longer > MUCH_LONGER * shorter:
            message = (
                f"the profile {now.profile} ran for {now.duration_s:.0f} s, but the baseline ran "
                f"{old.profile} for {old.duration_s:.0f} s"
            )
            yield Finding.of("not_compared", "warn", None, message, SAME_SETTINGS)


def _swapped(record: Record, then: Record) -> Iterator[Finding]:
    if (then.started_at or 0) > (record.started_at or 0):
        message = "the baseline is newer than this run, so a regression would look like a gain"
        advice = Advice("retest", f"{_EARLIER.text} Are the two swapped?")
        yield Finding.of("not_compared", "warn", None, message, advice)
