"""Provides fleetburn's public Python API, which docs/command.md describes."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .agent.check import check_here
from .errors import FleetburnError, UsageError
from .local_burn import burn_here, plan_burn
from .model.finding import FailedStage, Finding
from .model.report import (
    AgainstBaseline,
    Compared,
    Difference,
    GpuReport,
    HostReport,
    Probed,
    Pulse,
    Rate,
    Remeasured,
    Report,
    Skip,
    Totals,
)
from .plan.expectations import expectation_options
from .plan.limits import limit_changes
from .plan.options import OPTIONS, make_plan
from .report.judging import judge_run
from .store.run_folder import RunFolder

__all__ = [
    "AgainstBaseline",
    "Compared",
    "Difference",
    "FailedStage",
    "Finding",
    "FleetburnError",
    "GpuReport",
    "HostReport",
    "Probed",
    "Pulse",
    "Rate",
    "Remeasured",
    "Report",
    "Skip",
    "Totals",
    "UsageError",
    "burn",
    "check",
    "report",
]

_Path = str | os.PathLike[str]
_Document = Mapping[str, Any] | str | Path | None


def burn(
    duration: float | str | None = None,
    *,
    output: _Path,
    profile: _Document = None,
    stages: Sequence[str] | str | None = None,
    precision: str | None = None,
    size: int | None = None,
    memory: float | str | None = None,
    gpus: Sequence[int] | str | None = None,
    expect_gpus: int | None = None,
    nvml_lib_path: str | Path | None = None,
    simulate: _Document = None,
    tolerance: float | str | None = None,
    limits: _Document = None,
    expect: Mapping[str, Any] | None = None,
    stop_temperature: float | str | None = None,
    fleet: _Path | None = None,
    baseline: _Path | None = None,
    gromacs: str | Path | None = None,
    lammps: str | Path | None = None,
    lammps_inputs: str | Path | None = None,
    pytorch: str | Path | None = None,
    allow_processes: Sequence[str] | str | None = None,
    ports: Sequence[str] | str | None = None,
    switch: str | None = None,
    shared_gpu_ranks: int | None = None,
    disk_dir: _Path | None = None,
) -> Report:
    """Burn this machine's GPUs, write the run's folder to `output`, and return the report."""
    disk_dir = disk_dir and Path(disk_dir).expanduser().absolute()
    planned = plan_burn(_options(locals()), limit_changes(limits, tolerance), _optional(fleet))
    result, _ = burn_here(planned, Path(output), baseline=_optional(baseline))
    return _unpacked(result)


def check(
    *,
    gpus: Sequence[int] | str | None = None,
    expect_gpus: int | None = None,
    expect: Mapping[str, Any] | None = None,
    nvml_lib_path: str | Path | None = None,
    simulate: _Document = None,
    limits: _Document = None,
    allow_processes: Sequence[str] | str | None = None,
    ports: Sequence[str] | str | None = None,
    since: float | str | None = None,
    allow_busy: bool = False,
) -> Report:
    """Check the health of this machine, without any load. No file is written."""
    return check_here(make_plan(_options(locals())), limit_changes(limits, None))[0]


def report(
    folder: _Path,
    *,
    tolerance: float | str | None = None,
    limits: _Document = None,
    fleet: _Path | None = None,
    baseline: _Path | None = None,
) -> Report:
    """Judge a run's saved records again. No file is written."""
    changes = limit_changes(limits, tolerance)
    run = RunFolder(Path(folder))
    return _unpacked(judge_run(run, changes, _optional(fleet), _optional(baseline)))


def _options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of a function's arguments that are named like a plan's options."""
    options = {name: value for name, value in arguments.items() if name in OPTIONS}
    return {**options, **expectation_options(arguments["expect"])}


def _unpacked(report: Report) -> Report:
    """Replace the report's columns with tuples, so that `asdict` and `json` accept it."""

    def plain(host: HostReport) -> HostReport:
        against = host.baseline and replace(host.baseline, figures=tuple(host.baseline.figures))
        return replace(host, rates=tuple(host.rates), probes=tuple(host.probes), baseline=against)

    return replace(report, hosts={name: plain(host) for name, host in report.hosts.items()})


def _optional(path: _Path | None) -> Path | None:
    return None if path is None else Path(path)
