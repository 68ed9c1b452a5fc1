"""Implements `fleetburn bundle`."""

import sys
from pathlib import Path

from ..agent.commands.bug_report import gather_bug_report
from ..bundle.archive import write_bundle
from ..errors import UsageError
from ..model.evidence import NOT_ASKED_FOR, BugReport
from ..model.record import Record
from ..model.report import Report
from ..parsing.values import suggestion
from ..report.wording import printable
from ..store.run_folder import RunFolder
from ..system.boot import made_here, this_boot


def bundle_hosts(
    folder: RunFolder,
    report: Report,
    hosts: list[str] | None,
    output: Path | None,
    timeout_s: float,
) -> int:
    for name in hosts or ():
        if name not in report.hosts:
            hint = suggestion(name, list(report.hosts))[:300]
            raise UsageError(f"{name} is not a host of this run; {hint}")
    wanted = set(hosts or (name for name, host in report.hosts.items() if host.verdict == "fail"))
    if not wanted:
        _say(f"No host in {folder.path} failed. To bundle one anyway, give --host NAME.")
    for record in folder.records_of(wanted):
        path = folder.bundle_path(record.host, output)
        if path.exists() and not made_here(record, this_boot()):
            _say(f"Keeping {path}, which may hold the host's bug report. Use --output DIR instead.")
        else:
            bug_report = _bug_report(record, timeout_s)
            write_bundle(path, record, report.hosts[record.host], report.limits, bug_report)
        print(printable(str(path)))
    return 0


def _bug_report(record: Record, timeout_s: float) -> BugReport:
    if not timeout_s:
        return NOT_ASKED_FOR
    if made_here(record, this_boot()):
        _say(f"Running nvidia-bug-report.sh, for up to {timeout_s:g} s")
        bug_report = gather_bug_report(timeout_s)
    else:
        bug_report = BugReport("nvidia-bug-report.sh has to be run on that host")
    if bug_report.note:
        _say(f"{record.host}: {bug_report.note}")
    return bug_report


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr)
