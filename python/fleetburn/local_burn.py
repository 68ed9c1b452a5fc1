"""Burns this machine, from plan to report, for both the command line and the API."""

import contextlib
import functools
import socket
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .agent.checkpointer import disk_problem
from .agent.passed_burns import note_passed_burn
from .agent.supervisor import Controls, run_plan, stop_on_signals
from .errors import UsageError
from .model.earlier_probe import EarlierProbe
from .model.limits import Limits
from .model.plan import Plan
from .model.progress import Progress
from .model.report import Report
from .plan.options import parse_options, plan_of
from .plan.overrides import GivenOptions
from .plan.retest import Inheritance, Label, hosts_to_retest
from .plan.run_kinds import refuse_fabric_test
from .report.judging import judge_run
from .report.judging.baseline_lookup import sources_with
from .report.judging.retests import keep_earlier_results
from .report.write import write_reports
from .store.folder_lock import refuse_if_hosts_burn
from .store.run_folder import Baseline, RunFolder, file_name
from .store.sources import load_record
from .system.boot import made_here, this_boot
from .verdict.baseline.excerpt import earlier_probes
from .verdict.judge import judge


@dataclass(frozen=True)
class Burn:
    plan: Plan
    limits: Limits
    fleet: Path | None = None
    inheritance: Inheritance | None = None
    inherited: str = ""  # says what came from `fleet`


def plan_burn(
    options: Mapping[str, Any],
    limit_changes: Mapping[str, Any],
    fleet: Path | None,
    label: Label = str,
    repeated: Plan | None = None,
) -> Burn:
    """Plan a burn, or repeat a plan. If this host did not pass in `fleet`, it inherits from it."""
    parsed = parse_options(options, label)
    plan, host = repeated or plan_of(parsed, label), socket.gethostname()
    refuse_fabric_test(fleet, label("fleet"))
    run = RunFolder(fleet.expanduser()) if fleet else None
    if not (run and (name := _failed_as(host, run))):
        return Burn(plan, Limits(**limit_changes), fleet)
    earlier = Inheritance.read(run, [name])
    if name in earlier.plans:
        earlier = replace(earlier, plans={host: earlier.plans[name]})
    if repeated:
        said = f"This retest inherits the limits of {fleet}, and repeats the record's plan"
    else:
        plan = earlier.plan_for(host, plan, GivenOptions.of(parsed), label)
        said = earlier.describe(parsed, limit_changes, label)
    return Burn(plan, earlier.limits_with(limit_changes), fleet, earlier, said)


def burn_here(
    burn: Burn,
    output: Path | None,
    show: Callable[[Progress], None] = lambda _: None,
    baseline: Path | None = None,
) -> tuple[Report, Path | None]:
    """Return the report and the run's folder, or None if the results could not be saved there."""
    host, plan = socket.gethostname(), burn.plan
    refuse_fabric_test(baseline, "the baseline")
    before = Baseline.for_a_burn(baseline, [plan.simulation is not None]) if baseline else None
    if burn.inheritance and not before:  # only that baseline can clear a regression
        before = RunFolder(burn.inheritance.run).baseline()
    if output:
        refuse_if_hosts_burn(RunFolder(output.expanduser()).jobs)
    folder = RunFolder.begin(output, [host], burn.limits, burn.fleet, before, stay_locked=True)
    with contextlib.ExitStack() as at_the_end:
        at_the_end.callback(folder.unlock)
        stop_wanted = at_the_end.enter_context(stop_on_signals())
        try:
            if burn.fleet:
                keep_earlier_results(folder, folder.after_move(burn.fleet))
            if burn.inheritance:
                burn.inheritance.save(folder)
            probes = functools.partial(_baseline_probes, folder, host)
            controls = Controls(stop_wanted, show, folder.save, limits=burn.limits, baseline=probes)
            record = run_plan(plan, host, controls)
        except UsageError:
            folder.undo_begin()
            raise
        try:
            folder.save(record)
            report = write_reports(folder, {})
        except OSError as error:
            if not any(problem.kind == "disk" for problem in record.problems):
                record = record.with_problem(disk_problem(error))
            return judge([record], burn.limits), None
        if report.hosts[host].verdict in ("pass", "warn"):
            note_passed_burn(record)
    return report, folder.path


def _baseline_probes(run: RunFolder, host: str, uuids: Collection[str]) -> tuple[EarlierProbe, ...]:
    if not (baseline := run.baseline()):
        return ()
    sources = sources_with(uuids, f"{file_name(host)}.json", baseline.sources())
    return earlier_probes(load_record(source, None) for source in sources)


def _failed_as(host: str, run: RunFolder) -> str | None:
    """Return this host's name in the run, if it did not pass. An inventory may use another name."""
    failed = hosts_to_retest(run, judge_run)
    if host in (names := {*run.hosts(), *failed}):
        return host if host in failed else None
    alike = [name for name in names if name.startswith(f"{host}.") or host.startswith(f"{name}.")]
    if not alike and (boot := this_boot()):
        alike = [name for name in failed if made_here(run.record_of(name), boot)]
    return alike[0] if len(alike) == 1 and alike[0] in failed else None
