"""Judges a playbook's run, writes its reports, and packs the failed hosts' bundles."""

import shlex
from collections.abc import Sequence

from ...bundle.archive import write_bundle
from ...errors import FormatError
from ...model.evidence import NOT_ASKED_FOR, BugReport
from ...model.record import Record
from ...model.report import HostReport, Report
from ...report.judging import judge_run
from ...report.text import summary
from ...report.wording import printable, reasons
from ...report.write import write_reports
from ...store import codec
from ...store.run_folder import BUNDLES_NAME, FAILED_NAME, HTML_NAME, RunFolder
from ..task_results import HostConnection, Result, problem_of
from .current_run import CurrentRun, without_check_mode
from .results import HostResults
from .state import JobState

_TRANSFER_S = 60  # beyond nvidia-bug-report.sh's own time: to connect, and to fetch its output


def report_run(
    run: CurrentRun, hosts: Sequence[str], mode: str, check_mode: bool
) -> tuple[Result, str]:
    """Save each host's result. Return the fact `burnin_fleet`, and the text for the terminal."""
    run.require_jobs(hosts)
    folder, is_saved = run.jobs.folder, not (check_mode or run.idle)
    report = write_reports(folder, {}) if is_saved else judge_run(folder)
    hosts_checked = report.hosts.items() if check_mode else ()
    ready = {name for name, host in hosts_checked if not without_check_mode(host.findings)}
    for name, host in report.hosts.items():
        stopped = mode == "stop" and host.verdict == "incomplete" and _has_stopped(run, name)
        fails_task = host.verdict in ("fail", "incomplete") and not (stopped or name in ready)
        HostResults(run).save(name, host, _reason(host), fails_task)
    if check_mode:
        count = f"{len(ready)} of {len(report.hosts)}"
        text = f"Check mode: {count} hosts are ready. Nothing was burned."
    elif run.idle:
        text = "No host that answered has a burn to stop."
    else:
        text = f"{_where_to_look(folder, report)}\n\n{summary(report)}"
    fleet = {
        "verdict": report.verdict,
        "simulated": report.simulated,
        "report_dir": run.folder if is_saved else None,
        **vars(report.totals),
    }
    return fleet, text


def pack_bundle(run: CurrentRun, host: str, connection: HostConnection) -> str:
    """Write a failed host's bundle. Return why that failed, if it did: the verdict stands."""
    folder, job = run.jobs.folder, run.job(host)
    record, judged = folder.record_of(host), HostResults(run).full_report(host)
    bug_report = _bug_report(job, record, connection)
    try:
        write_bundle(folder.bundle_path(host), record, judged, job.settings.limits, bug_report)
    except (OSError, ValueError) as error:
        return printable(f"{host} has no bundle: {error}")
    return ""


def _reason(host: HostReport) -> str:
    serious = [finding for finding in host.findings if finding.severity != "info"]
    verdict = f"{host.verdict} (simulated)" if host.simulated else host.verdict
    return "; ".join([verdict, *reasons(serious, identify=True)])


def _has_stopped(run: CurrentRun, host: str) -> bool:
    """Return True if the host's job is known to have ended, or it is known to have had none."""
    state = run.jobs.get(host)
    return bool(state and (state.record_fetched or not (state.seen or host in run.out_of_reach)))


def _where_to_look(folder: RunFolder, report: Report) -> str:
    lines = [f"The report: {folder.path / HTML_NAME}"]
    if report.totals.failed:
        lines.append(f"A bundle for each failed host: {folder.path / BUNDLES_NAME}")
    if (failed := folder.path / FAILED_NAME).exists():
        lines.append(f"To retest what did not pass, add: --limit {shlex.quote(f'@{failed}')}")
    return "\n".join(map(printable, lines))


def _bug_report(job: JobState, record: Record, connection: HostConnection) -> BugReport:
    if not (timeout_s := job.settings.report_bug_report_timeout):
        return NOT_ASKED_FOR
    if any(problem.kind == "host_lost" for problem in record.problems):
        return BugReport("the host no longer answered")
    if not job.library:
        return BugReport("fleetburn was not installed on the host")
    argv = [job.python, job.library, "bug_report", str(timeout_s)]
    result = connection.call(
        "ansible.builtin.command", timeout_s + _TRANSFER_S, argv=argv, expand_argument_vars=False
    )
    if result.get("failed"):
        return BugReport(problem_of({"module_stderr": result.get("stderr"), **result}).detail)
    try:
        return codec.loads(BugReport, str(result.get("stdout")))
    except FormatError as error:
        return BugReport(f"the host's answer is unusable: {error}")
