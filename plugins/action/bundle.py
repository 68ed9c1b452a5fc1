"""Packs a failed host's evidence. Whatever goes wrong here must not cost the host its verdict."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from ansible.utils.display import Display

from ...python.fleetburn.bundle.archive import write_bundle
from ...python.fleetburn.errors import FormatError
from ...python.fleetburn.model.evidence import NOT_ASKED_FOR, BugReport
from ...python.fleetburn.model.record import Record
from ...python.fleetburn.model.report import HostReport
from ...python.fleetburn.report.wording import printable
from ...python.fleetburn.store import codec
from ..plugin_utils.base import HostAction, Result, problem_of

_CALL_S = 60  # beyond the script's own time: to connect, and to bring its output home


class ActionModule(HostAction):
    ARGUMENTS: ClassVar = {"result_file": {}}

    def act(self, args: Mapping[str, Any]) -> Result:
        if self._task.check_mode:
            return {"changed": False}
        folder = self.jobs.folder
        record, path = folder.record_of(self.host), folder.bundle_path(self.host)
        result = codec.parse_json(Path(args["result_file"]).read_bytes())["result"]
        del result["reason"]
        judged = codec.from_data(HostReport, result)
        bug_report = self._bug_report(record)
        try:
            write_bundle(path, record, judged, self.settings.limits, bug_report)
        except (OSError, ValueError) as error:
            Display().warning(printable(f"{self.host} has no bundle: {error}"))
            return {"changed": False}
        return {"changed": True, "path": str(path)}

    def _bug_report(self, record: Record) -> BugReport:
        timeout_s = self.settings.report_bug_report_timeout
        if not timeout_s:
            return NOT_ASKED_FOR
        if any(problem.kind == "host_lost" for problem in record.problems):
            return BugReport("the host no longer answered")
        if not (job := self.job).library:
            return BugReport("fleetburn was not installed on the host")
        program = {"python": job.python, "library": job.library}
        answer = self.call("bug_report", timeout_s + _CALL_S, timeout=timeout_s, **program)
        if answer.get("failed"):
            return BugReport(problem_of(answer).detail)
        try:
            return codec.loads(BugReport, str(answer.get("report")))
        except FormatError as error:
            return BugReport(f"the host's answer is unusable: {error}")
