"""Checks or burns this machine, from plan to report, for both the command line and the API."""

import socket
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from .agent.checkpointer import disk_problem
from .agent.supervisor import Controls, run_plan, stop_on_signals
from .errors import UsageError
from .model.limits import Limits
from .model.plan import Plan
from .model.progress import Progress
from .model.record import Record
from .model.report import Report
from .report.write import write_reports
from .store.run_folder import Baseline, RunFolder
from .verdict.judge import judge, judge_check


def check_here(plan: Plan, limit_changes: Mapping[str, Any]) -> tuple[Report, Record]:
    """Run the health checks with which a burn starts, but no stages."""
    with stop_on_signals() as stop_wanted:
        record = run_plan(replace(plan, stages=()), socket.gethostname(), Controls(stop_wanted))
    return judge_check(record, Limits(**limit_changes)), record


def burn_here(
    plan: Plan,
    output: Path | None,
    limit_changes: Mapping[str, Any],
    show: Callable[[Progress], None] = lambda _: None,
    fleet: Path | None = None,
    baseline: Path | None = None,
) -> tuple[Report, Path | None]:
    """Return the report and the run's folder, or None if the results could not be saved there."""
    host, limits = socket.gethostname(), Limits(**limit_changes)
    earlier = Baseline.for_a_burn(baseline, [plan.simulation is not None]) if baseline else None
    folder = RunFolder.begin(output, [host], limits, fleet, earlier)
    with stop_on_signals() as stop_wanted:
        try:
            record = run_plan(plan, host, Controls(stop_wanted, show, folder.save))
        except UsageError:
            folder.undo_begin()
            raise
        try:
            folder.save(record)
            report = write_reports(folder, {})
        except OSError as error:
            if not any(problem.kind == "disk" for problem in record.problems):
                record = record.with_problem(disk_problem(error))
            return judge([record], limits), None
    return report, folder.path
