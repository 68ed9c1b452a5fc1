"""Phrases that the report formats share."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence

from ..model.finding import Finding
from ..model.report import Skip

SIMULATED = "SIMULATED: no real GPU was tested"

_LAST_TIME = 2**34  # the year 2514: a host's clock can say anything


def printable(text: str) -> str:
    """Text from a host or an inventory must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def figure(value: float | None, digits: int = 0) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def percent_span(percents: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{end(percents):.0f}" for end in (min, max))) + "%"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def table(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [printable("  ".join(map(str.ljust, row, widths)).rstrip()) for row in rows]


def clock_time(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02d}:{second:02d}"


def utc(unix_time: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(min(max(unix_time, 0), _LAST_TIME)))


def reasons(findings: Iterable[Finding], identify: bool = False) -> list[str]:
    """A line for each finding. The same words about several GPUs are said once."""
    alike: dict[tuple[str, str], list[Finding]] = defaultdict(list)
    for finding in findings:
        alike[finding.code, finding.message].append(finding)
    return [
        printable(f"{code}: {_subject(group, identify)}{message}")
        for (code, message), group in alike.items()
    ]


def skips(skipped: Iterable[Skip]) -> list[str]:
    alike: dict[str, list[str]] = defaultdict(list)
    for skip in skipped:
        alike[f"{skip.stage}: {skip.reason}"].append(str(skip.gpu))
    return [f"GPU{'s' * (len(gpus) > 1)} {', '.join(gpus)}: {why}" for why, gpus in alike.items()]


def _subject(findings: Sequence[Finding], identify: bool) -> str:
    first = findings[0]
    if first.gpu is None:
        return ""
    if len(findings) > 1:
        return f"GPUs {', '.join(str(finding.gpu) for finding in findings)}: "
    names = [
        first.pci_address,
        f"module {first.module}" if first.module else None,
        (first.serial and f"serial {first.serial}") or first.uuid,
    ]
    known = ", ".join(filter(None, names)) if identify else ""
    return f"GPU {first.gpu} ({known}): " if known else f"GPU {first.gpu}: "
