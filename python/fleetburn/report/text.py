"""The ranked summary for a terminal: worst host first, and the verdict last."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Iterator

from ..model.report import HostReport, Rate, Report
from ..verdict.digits import rate_text
from .baseline_text import baseline_blocks
from .probes_text import probes_in_brief
from .wording import SIMULATED, counted, figure, percent_span, printable, reasons, skips, table

_PASSED_HOSTS_SHOWN = 20
_RATES_SHOWN = 40  # beyond this, a stage gets one row for all GPUs
_OF_SOME_STAGES = ("FREE MEMORY COVERED", "GPU BUSY")


def summary(report: Report) -> str:
    hosts = report.hosts
    passed = [name for name, host in hosts.items() if host.verdict == "pass"]
    left_out = set(passed[_PASSED_HOSTS_SHOWN:])
    shown = {name: host for name, host in hosts.items() if name not in left_out}
    blocks = [_fleet_table(shown, len(left_out))]
    if len(hosts) == 1:
        blocks += [block for host in hosts.values() for block in _gpu_tables(host)]
    blocks += [lines] if (lines := probes_in_brief(hosts.values())) else []
    blocks += [lines] if (lines := _skipped(hosts)) else []
    blocks += baseline_blocks(report)
    blocks += [findings_of(name, host) for name, host in shown.items() if host.findings]
    blocks.append([*_saved_peers(report.saved_peers), _verdict_line(report)])
    return "\n\n".join("\n".join(block) for block in blocks)


def _fleet_table(hosts: dict[str, HostReport], left_out: int) -> list[str]:
    rows = [["HOST", "VERDICT", "GPUS", "RATE, SLOWEST TO FASTEST GPU", "HOTTEST", "FINDINGS"]]
    for name, host in hosts.items():
        peaks = [gpu.peak_core_c for gpu in host.gpus if gpu.peak_core_c is not None]
        codes = dict.fromkeys(f.code for f in host.findings if f.severity != "info")
        rows.append(
            [
                name + (" (simulated)" if host.simulated else ""),
                host.verdict,
                str(len(host.gpus)),
                _span([rate for rate in host.rates if rate.stage == host.rates[0].stage]),
                f"{max(peaks):g} C" if peaks else "-",
                ", ".join(codes),
            ]
        )
    return table(rows) + [f"and {left_out} more that passed"] * bool(left_out)


def _span(rates: list[Rate]) -> str:
    if not rates:
        return "-"
    means = sorted(rate.best for rate in rates)
    span = " to ".join(dict.fromkeys((rate_text(means[0]), rate_text(means[-1]))))
    return f"{span} {rates[0].unit} {rates[0].stage}"


def _gpu_tables(host: HostReport) -> Iterator[list[str]]:
    gpus = [["GPU", "MODEL", "VERDICT", "CHECKED", "WRONG", "CORE C", "MEMORY C", "WATTS", "MHZ"]]
    gpus += [
        [
            str(gpu.index),
            gpu.name,
            gpu.verdict,
            str(gpu.checked),
            str(gpu.wrong),
            figure(gpu.peak_core_c),
            figure(gpu.peak_memory_c),
            f"{figure(gpu.mean_power_w)}/{figure(gpu.power_limit_w)}",
            figure(gpu.mean_sm_clock_mhz),
        ]
        for gpu in host.gpus
    ]
    by_stage: dict[str, list[Rate]] = defaultdict(list)
    for rate in host.rates:
        by_stage[rate.stage].append(rate)
    rates = _each_rate(by_stage) if len(host.rates) <= _RATES_SHOWN else _each_stage(by_stage)
    pulses = [["GPU", "PULSES: LOWEST W", "HIGHEST W", "SWING W"]]
    pulses += [
        [str(pulse.gpu), *map(figure, (pulse.lowest_w, pulse.highest_w, pulse.swing_w))]
        for pulse in host.pulses
    ]
    return (table(rows) for rows in (gpus, _without_unused(rates), pulses) if len(rows) > 1)


def _without_unused(rows: list[list[str]]) -> list[list[str]]:
    columns = [
        (title, *cells)
        for title, *cells in zip(*rows, strict=True)
        if title not in _OF_SOME_STAGES or {*cells} != {"-"}
    ]
    return [list(row) for row in zip(*columns, strict=True)]


def _each_rate(by_stage: dict[str, list[Rate]]) -> list[list[str]]:
    rows = [["GPU", "STAGE", "MEAN", "MIN", "MAX", "DEVIATION", "UNIT", *_OF_SOME_STAGES]]
    return rows + [
        [
            _ends(rate),
            rate.stage,
            rate_text(rate.mean)
            + (f", then {rate_text(rate.second_mean)}" if rate.second_mean else ""),
            *(rate_text(n, like=rate.mean) for n in (rate.minimum, rate.maximum, rate.deviation)),
            rate.unit,
            _covered([rate]),
            _busy([rate]),
        ]
        for rate in itertools.chain(*by_stage.values())
    ]


def _each_stage(by_stage: dict[str, list[Rate]]) -> list[list[str]]:
    rows = [["STAGE", "SLOWEST", "ON GPU", "MEDIAN", "FASTEST", "UNIT", *_OF_SOME_STAGES]]
    for stage, rates in by_stage.items():
        slowest, means = min(rates, key=lambda rate: rate.best), sorted(r.best for r in rates)
        low, middle, high = map(rate_text, (means[0], statistics.median(means), means[-1]))
        shares = _covered(rates), _busy(rates)
        rows.append([stage, low, _ends(slowest), middle, high, slowest.unit, *shares])
    return rows


def _ends(rate: Rate) -> str:
    return str(rate.gpu) if rate.peer is None else f"{rate.gpu} to {rate.peer}"


def _covered(rates: list[Rate]) -> str:
    shares = [r.covered_bytes / r.free_bytes for r in rates if r.covered_bytes and r.free_bytes]
    return f"{min(shares):.1%}" if shares else "-"


def _busy(rates: list[Rate]) -> str:
    read = [r.utilisation_percent for r in rates if r.utilisation_percent is not None]
    return percent_span(read) if read else "-"


def _skipped(hosts: dict[str, HostReport]) -> list[str]:
    """A fleet of like hosts skips the same stages, so each line is said once."""
    where: dict[str, list[str]] = defaultdict(list)
    for name, host in hosts.items():
        for line in skips(host.skipped):
            where[line].append(name)
    lines = [
        f"  {names[0] if len(names) == 1 else f'{len(names)} hosts'}, {line}"
        for line, names in where.items()
    ]
    return ["Skipped:", *map(printable, lines)] if lines else []


def findings_of(name: str, host: HostReport) -> list[str]:
    lines = [printable(f"{name}:")]
    for (severity, advice), findings in itertools.groupby(
        host.findings, lambda finding: (finding.severity, finding.advice)
    ):
        lines += [f"  [{severity}] {reason}" for reason in reasons(findings, identify=True)]
        lines += [f"    -> {advice}"] * bool(advice)
    return lines


def _saved_peers(count: int) -> list[str]:
    hosts = counted(count, "saved host")
    return [f"Also compared with {hosts} of an earlier run, not judged again here."] * bool(count)


def _verdict_line(report: Report) -> str:
    totals = report.totals
    counts = {
        "failed": totals.failed,
        "incomplete": totals.incomplete,
        "warned": totals.warned,
        "passed": totals.passed,
    }
    parts = ", ".join(f"{count} {word}" for word, count in counts.items() if count)
    line = f"{report.verdict.upper()}: {counted(totals.hosts, 'host')}: {parts}"
    if not report.simulated:
        return line
    simulated = sum(host.simulated for host in report.hosts.values())
    return f"{line} ({SIMULATED}{f' on {simulated} of them' * (simulated < totals.hosts)})"
