"""Judges the fleet, writes and prints the report, and leaves each host's result for its facts."""

import shlex
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.utils.display import Display

from ...python.fleetburn.errors import UsageError
from ...python.fleetburn.model.report import HostReport, Report
from ...python.fleetburn.report.judging import judge_run
from ...python.fleetburn.report.text import summary
from ...python.fleetburn.report.wording import printable, reasons
from ...python.fleetburn.report.write import write_reports
from ...python.fleetburn.store import codec
from ...python.fleetburn.store.run_folder import BUNDLES_NAME, FAILED_NAME, HTML_NAME, RunFolder
from ..plugin_utils.base import TAKEN_OVER, Action, Result, hashed


class ActionModule(Action):
    def act(self, args: Mapping[str, Any]) -> Result:
        folder, idle = self.jobs.folder, self.this_run["idle"]
        hosts = list(map(str, self.variables["ansible_play_batch"]))
        if len(self.jobs.of(hosts)) < len(hosts):
            raise UsageError(TAKEN_OVER)
        self._out_of_reach = set(map(str, self.this_run["out_of_reach"]))
        if self._task.check_mode:
            report = judge_run(folder)
            ready = sum(self._is_ready(host) for host in report.hosts.values())
            text = (
                f"Check mode: {ready} of {len(report.hosts)} hosts are ready. Nothing was burned."
            )
        elif idle:
            report, text = judge_run(folder), "No host that answered has a burn to stop."
        else:
            report = write_reports(folder, {})
            text = f"{_where(folder, report)}\n\n{summary(report)}"
        Display().display(f"\n{text}")

        # In files: as one registered result, every host would carry the whole fleet's.
        results = Path(tempfile.mkdtemp(dir=constants.DEFAULT_LOCAL_TMP))
        for name, host in report.hosts.items():
            serious = [finding for finding in host.findings if finding.severity != "info"]
            reason = f"{host.verdict}{' (simulated)' * host.simulated}"
            result = {
                **vars(_in_brief(host)),
                "reason": "; ".join([reason, *reasons(serious, identify=True)]),
            }
            path = results / hashed(name)
            path.write_text(codec.dumps({"result": result, "bad": self._is_bad(name, host)}))
            if host.verdict == "fail":  # its bundle gets every figure
                path.with_suffix(".whole").write_text(codec.dumps({"result": result | vars(host)}))
        fleet = {
            "verdict": report.verdict,
            "simulated": report.simulated,
            "report_dir": None if self._task.check_mode or idle else str(folder.path),
            **vars(report.totals),
        }
        fail_hosts = self.planned.report_fail_hosts
        return {"fleet": fleet, "results_dir": str(results), "fail_hosts": fail_hosts}

    def _is_ready(self, host: HostReport) -> bool:
        """Nothing but check mode kept it from burning."""
        return bool(self._task.check_mode) and not self.beyond_check_mode(host.findings)

    def _is_bad(self, name: str, host: HostReport) -> bool:
        if self.mode == "stop" and host.verdict == "incomplete":  # as it was asked to be
            state = self.jobs.get(name)
            if state and (state.home or not (state.seen or name in self._out_of_reach)):
                return False
        return host.verdict in ("fail", "incomplete") and not self._is_ready(host)


def _in_brief(host: HostReport) -> HostReport:
    """A thousand figures in every host's facts would slow each later task."""
    if against := host.baseline:
        changed = tuple(figure for figure in against.figures if figure.result != "same")
        against = replace(against, figures=changed)
    return replace(host, probes=(), baseline=against)


def _where(folder: RunFolder, report: Report) -> str:
    lines = [f"The report: {folder.path / HTML_NAME}"]
    if report.totals.failed:
        lines.append(f"A bundle for each failed host: {folder.path / BUNDLES_NAME}")
    if (failed := folder.path / FAILED_NAME).exists():
        lines.append(f"To retest what did not pass, add: --limit {shlex.quote(f'@{failed}')}")
    return "\n".join(map(printable, lines))
