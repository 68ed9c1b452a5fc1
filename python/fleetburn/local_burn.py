"""A burn of this machine, from plan to report. The command line and the API share it."""

import functools
import socket
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .host.supervisor import Controls, run_plan, stop_on_signals
from .plan.model import Plan
from .progress import Progress
from .record import Record
from .report.folder import RunFolder
from .report.write import write_reports
from .verdict.limits import Limits
from .verdict.outcome import Report


def burn_here(
    plan: Plan,
    output: Path | None,
    limit_changes: Mapping[str, Any],
    show: Callable[[Progress], None] = lambda _: None,
) -> tuple[Report, RunFolder]:
    host = socket.gethostname()

    # The first save comes before any load, but after a plan that does not fit has been refused.
    @functools.cache
    def folder() -> RunFolder:
        return RunFolder.begin(output, [host], Limits(**limit_changes))

    def save(record: Record) -> None:
        folder().save(record)

    with stop_on_signals() as stop_wanted:
        save(run_plan(plan, host, Controls(stop_wanted, show, save)))
        report = folder().judge({})
        write_reports(report, folder().path)
    return report, folder()
