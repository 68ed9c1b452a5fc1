"""Judges the fleet, writes and prints the report, and leaves each host's result for its facts."""

import hashlib
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ansible import constants
from ansible.utils.display import Display

from ...python.fleetburn import codec
from ...python.fleetburn.errors import UsageError
from ...python.fleetburn.report.folder import BUNDLES_NAME, RunFolder
from ...python.fleetburn.report.text import summary
from ...python.fleetburn.report.wording import reasons
from ...python.fleetburn.report.write import write_reports
from ...python.fleetburn.verdict.outcome import HostReport
from ..plugin_utils.base import CHECK_MODE, Action, Result


class ActionModule(Action):
    def act(self, args: Mapping[str, Any]) -> Result:
        if not args.get("run"):
            raise UsageError("there is no burn to report; run the role fleetburn.gpu.burnin first")
        folder = RunFolder(Path(args["run"]["folder"]))
        if self._task.check_mode:
            report = folder.judge({})
            ready = sum(self._is_ready(host) for host in report.hosts.values())
            text = (
                f"Check mode: {ready} of {len(report.hosts)} hosts are ready. Nothing was burned."
            )
        else:
            report = write_reports(folder, {})
            where = f", with a bundle for each failed host in {BUNDLES_NAME}/"
            text = (
                f"Saved in {folder.path}{where * bool(report.totals.failed)}\n\n{summary(report)}"
            )
        Display().display(f"\n{text}")

        # In files: as one registered result, every host would carry the whole fleet's.
        results = Path(tempfile.mkdtemp(dir=constants.DEFAULT_LOCAL_TMP))
        for name, host in report.hosts.items():
            serious = [finding for finding in host.findings if finding.severity != "info"]
            reason = f"{host.verdict}{' (simulated)' * host.simulated}"
            result = {**vars(host), "reason": "; ".join([reason, *reasons(serious, identify=True)])}
            bad = host.verdict in ("fail", "incomplete") and not self._is_ready(host)
            path = results / hashlib.sha256(name.encode()).hexdigest()
            path.write_text(codec.dumps({"result": result, "bad": bad}))
        fleet = {
            "verdict": report.verdict,
            "simulated": report.simulated,
            "report_dir": None if self._task.check_mode else str(folder.path),
            **vars(report.totals),
        }
        fail_hosts = self.settings.report_fail_hosts
        return {"fleet": fleet, "results_dir": str(results), "fail_hosts": fail_hosts}

    def _is_ready(self, host: HostReport) -> bool:
        """Nothing but check mode kept it from burning."""
        messages = [finding.message for finding in host.findings]
        return bool(self._task.check_mode) and messages == [CHECK_MODE.detail]
