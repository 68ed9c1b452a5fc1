"""fleetburn's public Python API. docs/command.md describes it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from .errors import FleetburnError, UsageError
from .local_burn import burn_here, check_here
from .model.finding import Finding
from .model.report import (
    AgainstBaseline,
    Compared,
    Difference,
    GpuReport,
    HostReport,
    Probed,
    Pulse,
    Rate,
    Report,
    Skip,
    Totals,
)
from .plan.expectations import expectation_options
from .plan.limits import limit_changes
from .plan.options import make_plan
from .report.judging import judge_run
from .store.run_folder import RunFolder

__all__ = [
    "AgainstBaseline",
    "Compared",
    "Difference",
    "Finding",
    "FleetburnError",
    "GpuReport",
    "HostReport",
    "Probed",
    "Pulse",
    "Rate",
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
) -> Report:
    """Burn this machine's GPUs, write the run's folder to `output`, and return the report."""
    plan = make_plan(
        {
            "duration": duration,
            "profile": profile,
            "stages": stages,
            "precision": precision,
            "size": size,
            "memory": memory,
            "gpus": gpus,
            "expect_gpus": expect_gpus,
            "nvml_lib_path": nvml_lib_path,
            "simulate": simulate,
            "stop_temperature": stop_temperature,
            "gromacs": gromacs,
            "lammps": lammps,
            "lammps_inputs": lammps_inputs,
            "pytorch": pytorch,
            **expectation_options(expect),
        }
    )
    changes = limit_changes(limits, tolerance)
    burned = burn_here(
        plan, Path(output), changes, fleet=_optional(fleet), baseline=_optional(baseline)
    )
    return _unpacked(burned.report)


def check(
    *,
    gpus: Sequence[int] | str | None = None,
    expect_gpus: int | None = None,
    expect: Mapping[str, Any] | None = None,
    nvml_lib_path: str | Path | None = None,
    simulate: _Document = None,
    limits: _Document = None,
) -> Report:
    """Look for what is wrong with this machine's GPUs, with no load. Nothing is written."""
    plan = make_plan(
        {
            "gpus": gpus,
            "expect_gpus": expect_gpus,
            "nvml_lib_path": nvml_lib_path,
            "simulate": simulate,
            **expectation_options(expect),
        }
    )
    return check_here(plan, limit_changes(limits, None))[0]


def report(
    folder: _Path,
    *,
    tolerance: float | str | None = None,
    limits: _Document = None,
    fleet: _Path | None = None,
    baseline: _Path | None = None,
) -> Report:
    """Judge a run's saved records again. Nothing is written."""
    changes = limit_changes(limits, tolerance)
    return _unpacked(
        judge_run(RunFolder(Path(folder)), changes, _optional(fleet), _optional(baseline))
    )


def _unpacked(report: Report) -> Report:
    """With plain tuples, which `dataclasses.asdict` and `json` know."""

    def plain(host: HostReport) -> HostReport:
        against = host.baseline and replace(host.baseline, figures=tuple(host.baseline.figures))
        return replace(host, probes=tuple(host.probes), baseline=against)

    return replace(report, hosts={name: plain(host) for name, host in report.hosts.items()})


def _optional(path: _Path | None) -> Path | None:
    return None if path is None else Path(path)
