"""The page's words about the whole run: its facts, and what to do about each host."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from ...model.finding import SEVERITIES, Finding, Severity
from ...model.report import GpuReport, HostReport, Report
from ..wording import utc
from .digest import HostDigest

_NAMED = 4  # of a list that may be as long as the fleet


@dataclass(frozen=True)
class Reason:
    """A host's findings of one kind. The first speaks for them all."""

    first: Finding
    other_gpus: list[int]
    others: int


def natural(name: str) -> tuple[list[str | tuple[int, str]], str]:
    """A sort key that puts node2 before node10."""
    parts = re.split(r"0*([0-9]+)", name.casefold())
    return [(len(part), part) if n % 2 else part for n, part in enumerate(parts)], name


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some_of(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names[:_NAMED]) + f" and {more:,} more" * (more > 0)


def moment(unix_time: float) -> str:
    return utc(unix_time)[:16].replace("T", " ")


def span(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    parts = zip((*divmod(minutes, 60), second), ("h", "min", "s"), strict=True)
    return " ".join(f"{number} {unit}" for number, unit in parts if number) or "no load"


def headline(report: Report) -> str:
    totals = report.totals
    count, how = {
        "fail": (totals.failed, "failed"),
        "incomplete": (totals.incomplete, "did not complete the burn"),
        "warn": (totals.warned, "passed with warnings"),
        "pass": (totals.passed, "passed"),
    }[report.verdict]
    if totals.hosts == 1:
        return f"{next(iter(report.hosts))} {how}"
    if count == totals.hosts:
        return f"All {count:,} hosts {how}" if count else "No host took part"
    return f"{count:,} of {totals.hosts:,} hosts {how}"


def run_facts(report: Report, digests: Mapping[str, HostDigest]) -> Iterator[tuple[str, str]]:
    ours = [digests[name] for name in report.hosts]
    starts = [host.started_at for host in ours if host.started_at is not None]
    ends = [host.ended_at for host in ours if host.ended_at is not None]
    if starts:
        first, last = moment(min(starts)), moment(max(ends + starts))
        until = "" if last == first else f" to {last.removeprefix(first[:11])}"
        yield "Ran", f"{first}{until} UTC"
    models = (gpu.name for host in report.hosts.values() for gpu in host.gpus)
    yield "Profile", _tally(host.profile for host in ours)
    yield "Planned load", _tally(span(h.duration_s) for h in ours if h.duration_s is not None)
    yield (
        "GPUs",
        some_of([f"{n:,} \u00d7 {name}" for name, n in Counter(models).most_common()]) or "none",
    )
    yield "Driver", _tally(host.driver for host in report.hosts.values())
    checked = sum(gpu.checked for host in report.hosts.values() for gpu in host.gpus)
    yield "Results checked", f"{checked:,}"
    if report.saved_peers:
        yield "Also compared with", f"{counted(report.saved_peers, 'host')} of an earlier run"


def _tally(values: Iterable[str | None]) -> str:
    counts = Counter(filter(None, values)).most_common()
    if len(counts) < 2:
        return counts[0][0] if counts else "unknown"
    return some_of([f"{value} ({counted(hosts, 'host')})" for value, hosts in counts])


def actions(host: HostReport) -> dict[str, list[Reason]]:
    """Each piece of advice with its reasons, the gravest first."""
    alike: dict[tuple[str, str, str], list[Finding]] = defaultdict(list)
    for finding in host.findings:
        if finding.severity != "info":
            alike[finding.severity, finding.code, finding.advice].append(finding)
    found: dict[str, list[Reason]] = defaultdict(list)
    for first, *rest in alike.values():
        gpus = sorted({f.gpu for f in rest if f.gpu is not None and f.gpu != first.gpu})
        found[first.advice].append(Reason(first, gpus, len(rest)))
    return found


def suspects(host: HostReport) -> list[GpuReport]:
    """The GPUs to name by serial number. Where it is many, the host is the suspect."""
    blamed = {finding.gpu for finding in host.findings if finding.severity in ("fail", "warn")}
    gpus = [gpu for gpu in host.gpus if gpu.index in blamed]
    return gpus if len(gpus) <= 2 else []


def causes(report: Report) -> list[tuple[Severity, str, int]]:
    """How many hosts have each kind of finding, the gravest and then the most common first."""
    counts = Counter(
        kind
        for host in report.hosts.values()
        for kind in {(f.severity, f.code) for f in host.findings if f.severity != "info"}
    )
    found = [(severity, code, hosts) for (severity, code), hosts in counts.items()]
    return sorted(found, key=lambda cause: (SEVERITIES.index(cause[0]), -cause[2], cause[1]))
