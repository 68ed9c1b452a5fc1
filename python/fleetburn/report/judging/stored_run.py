"""Judges a run folder by itself, however damaged it is, for weighing with other runs."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from ...errors import FleetburnError
from ...model.finding import Finding
from ...model.host_run import HostRun, RunFinding, port_name
from ...model.limits import Limits
from ...model.plan import Plan
from ...model.stage import StageSpec
from ...model.stage_types import is_newer_than_first_release
from ...plan.profile import BUILT_IN, load_profile
from ...plan.written_report import WrittenReport
from ...store.earlier_results import load_earlier_results
from ...store.run_folder import RunFolder
from ...store.run_times import start_by_controller, start_by_folder
from ...store.sources import RecordSource, sources_in
from ...verdict.standing.strictness import is_no_looser
from .not_covered import not_covered, with_load_gaps
from .records import Judged, RecordsToJudge, judge_records, without_gc
from .slow_baselines import with_slow_baselines

T = TypeVar("T")


@dataclass(frozen=True)
class StoredRun:
    hosts: list[HostRun]
    earlier: Sequence[HostRun]  # what it has kept of the runs that it retests
    damage: str | None  # why it cannot count as a pass


@without_gc()
def read_run(path: Path) -> StoredRun:
    """A damaged run's records are still judged, because a failure in them stands."""
    folder, problems = RunFolder(path), []

    def attempt(read: Callable[[], T], otherwise: T) -> T:
        try:
            return read()
        except (FleetburnError, OSError) as error:
            problems.append(str(error).replace(f"{path}/", ""))
            return otherwise

    limits = attempt(folder.limits, Limits())
    # The playbook moves the record of a burn that it replaces to a folder of its own.
    listed: list[RecordSource] = attempt(folder.sources, [])
    own = listed or sources_in(folder.records) or _loose_records(path)
    if not (path / "run.json").exists():
        problems.append("it has no run.json")
    # A report that was written again with stricter limits shows failures that must not vanish.
    written = (
        None if _is_batch_of_upgrade(path) else attempt(lambda: WrittenReport.of(folder), None)
    )
    limits = written.limits_unless_looser(limits) if written else limits
    earlier: Sequence[HostRun] = attempt(lambda: load_earlier_results(folder), ())
    peers, baseline = folder.peer_sources(own, None), attempt(folder.baseline, None)
    records = RecordsToJudge.of(own, peers, baseline, folder.is_check)
    judged = attempt(lambda: with_slow_baselines(judge_records(records, limits), records), None)
    if judged and written:
        judged = attempt(functools.partial(_with_reported_failures, judged, written), judged)
    damage = problems[0] if problems else None
    hosts = _placed(judged, folder, earlier) if judged else []
    return StoredRun([replace(run, damage=damage) for run in hosts], earlier, damage)


def _is_batch_of_upgrade(path: Path) -> bool:
    """Such a burn never gets a report of its own: the upgrade's has its verdicts."""
    batches = (each for each in (path, path.parent.parent) if each.name == "burns")
    return any(each.with_name("upgrade.json").exists() for each in batches)


def _loose_records(path: Path) -> list[RecordSource]:
    is_set_aside = path.parent.name == "earlier" and not (path / "run.json").exists()
    return sources_in(path) if is_set_aside else []


def _with_reported_failures(judged: Judged, written: WrittenReport) -> Judged:
    """Keep what failed beside peers, or under limits, that the folder itself does not have."""
    had_peers = written.saved_peers > judged.report.saved_peers
    if not had_peers and is_no_looser(judged.report.limits, written.limits):
        return judged
    runs = []
    for run in judged.runs:
        own = {_subject(f.finding) for f in run.findings if f.finding.severity == "fail"}
        more = (
            RunFinding(finding, "fleet" if had_peers else "nothing")
            for finding in written.failures(run.host)
            if _subject(finding) not in own
        )
        runs.append(replace(run, findings=(*run.findings, *more)))
    return replace(judged, runs=runs)


def _subject(finding: Finding) -> tuple[str, int | None, str | None]:
    part = finding.part if finding.gpu is None and finding.code != "switch" else None
    return finding.code, finding.gpu, part.name if part else port_name(finding)


def _placed(judged: Judged, folder: RunFolder, earlier: Sequence[HostRun]) -> list[HostRun]:
    """Give each host's burn its folder, its time and its gaps."""
    checked_at = folder.checked_at
    times = {
        run.host: checked_at or start_by_controller(folder, run.host) or run.burn
        for run in judged.runs
    }
    usual = max(filter(None, times.values()), default=None) or start_by_folder(folder.path)
    # A retest comes after the runs that it retests, whatever the clocks say.
    not_before = {run.host: run.at + 0.001 for run in sorted(earlier, key=lambda run: run.at)}
    # An unreadable record may hide a failure, so no less than the run's usual plan replaces it.
    plans = Counter(run.plan for run in judged.runs if run.plan)
    usual_plan = max(plans, key=plans.__getitem__, default=None)
    return [
        replace(
            run,
            plan=_named_as_part(run.plan or usual_plan, _predates(run)),
            predates=_predates(run),
            run=str(folder.path),
            at=max(times[run.host] or usual, not_before.get(run.host, 0)),
            not_covered=tuple(dict.fromkeys(not_covered(judged.report.hosts[run.host]))),
            loads=with_load_gaps(run.loads, judged.report.hosts[run.host]),
        )
        for run in judged.runs
    ]


def _predates(run: HostRun) -> tuple[str, ...]:
    """Return the stages that the run's profile did not have yet."""
    if not (run.machine.is_of_first_release and run.plan and run.plan.profile in BUILT_IN):
        return ()
    names = {spec.stage_name() for spec in _stages(run.plan.profile)}
    lacked = names - {spec.stage_name() for spec in run.plan.stages}
    return tuple(sorted(filter(is_newer_than_first_release, lacked)))


@functools.cache
def _stages(profile: str) -> tuple[StageSpec, ...]:
    return load_profile(profile).stages


@functools.lru_cache(maxsize=64)
def _named_as_part(plan: Plan | None, predates: tuple[str, ...]) -> Plan | None:
    """A run of only some stages keeps its profile's name, which must not stand on a certificate."""
    if not plan or plan.profile not in BUILT_IN:
        return plan
    names = {*predates, *(spec.stage_name() for spec in plan.stages)}
    is_whole = all(spec.stage_name() in names for spec in _stages(plan.profile))
    return plan if is_whole else replace(plan, profile=f"part of {plan.profile}")
