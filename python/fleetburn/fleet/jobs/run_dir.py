"""Chooses a run's folder, which is either that of the jobs it attaches to or a new one."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import UsageError
from ...model.limits import Limits
from ...store.run_folder import FAILED_NAME, JSON_NAME, Baseline, RunFolder, file_name
from ..settings import NO_RUN
from .assignment import HostAssignment, RunAssignment, new_id
from .state import JobState, JobStore


@dataclass(frozen=True)
class ResolvedRunDir:
    folder: RunFolder
    fleet: Path | None = None  # the earlier run whose hosts serve as peers
    baseline: Baseline | None = None


def resolve_run_dir(
    assignment: RunAssignment, dropped: Sequence[str], limit: str | None
) -> ResolvedRunDir:
    """Open the folder. `dropped` hosts have left the play, and `limit` is Ansible's --limit."""
    hosts, limits = [*assignment.hosts, *dropped], _limits(assignment)
    active = assignment.active_store.folder if assignment.active_store else None
    if active and {*active.hosts()} <= {*hosts} and assignment.report_dir in (None, active.path):
        baseline = _baseline(assignment, active)
        active.rejoin(hosts, limits, baseline)
        return ResolvedRunDir(active, baseline=baseline)
    given_fleet = assignment.settings.report_fleet
    fleet = None if given_fleet else _rest_of_the_run(assignment, hosts)
    if not fleet and (assignment.may_start or given_fleet):
        fleet = _retested_run(given_fleet, limit, hosts, assignment.saved_runs)
    # A host that failed against its baseline must be retested against that baseline.
    retested = RunFolder(fleet) if fleet and not given_fleet else None
    baseline = _baseline(assignment, _cached_folder(assignment) or retested)
    path = _new_path(assignment, hosts)
    # Keep the list that --limit names. If it moved to earlier/, the same command could not attach.
    listed = path / FAILED_NAME if path and FAILED_NAME in (limit or "") else None
    failed = listed.read_bytes() if listed and listed.exists() else None
    folder = RunFolder.begin(path, hosts, limits, fleet, baseline)
    if listed and failed:
        listed.write_bytes(failed)
    return ResolvedRunDir(folder, fleet, baseline)


def given_baseline(assignment: RunAssignment) -> Baseline | None:
    given = assignment.settings.report_baseline
    if not given or given == NO_RUN:
        return None
    plans = (assigned.state.settings.plan for assigned in assignment.hosts.values())
    simulated = {plan.simulation is not None for plan in plans}
    try:
        return Baseline.for_a_burn(Path(given).expanduser().absolute(), simulated)
    except UsageError as error:
        raise UsageError(f"burnin_report_baseline: {error}") from None


def _baseline(assignment: RunAssignment, continued: RunFolder | None) -> Baseline | None:
    """Return the baseline that was given, or else that of the run which this one continues."""
    given, kept = assignment.settings.report_baseline, continued.baseline() if continued else None
    if not given:
        return kept
    # The given path has since become this run's own folder, which keeps a copy of the baseline.
    is_own = continued and Path(given).expanduser().resolve() == continued.path.resolve()
    if is_own and kept and assignment.attached:
        return kept
    return given_baseline(assignment)


def save_assignment(assignment: RunAssignment, jobs: JobStore) -> None:
    for host, assigned in assignment.hosts.items():
        with jobs.locked(host):
            known = jobs.get(host)
            if known and known.id != assigned.state.id:
                _archive_record(known, jobs.folder)
                known = None
            jobs.put(_state_to_save(assigned, known, jobs.folder))


def _state_to_save(assigned: HostAssignment, known: JobState | None, folder: RunFolder) -> JobState:
    state, earlier = assigned.state, assigned.earlier
    has_record = bool(state.record_at) or state.status == "ended"
    if assigned.problem:
        folder.save(assigned.problem_record())
    elif known and known.record_fetched:  # another playbook fetched it first
        return replace(known, settings=state.settings, reported=False)
    elif has_record and earlier and earlier.folder.path != folder.path:
        folder.save(earlier.folder.record_of(state.host))
    elif has_record and not known:  # its run has just been moved to earlier/
        folder.save(_newest_earlier_run(folder).record_of(state.host))
    return state


def _newest_earlier_run(folder: RunFolder) -> RunFolder:
    runs = (folder.path / "earlier").glob("*/run.json")
    return RunFolder(max(runs, key=lambda run: run.stat().st_mtime_ns).parent)


def _archive_record(state: JobState, folder: RunFolder) -> None:
    """Move a record to earlier/, because its host has since begun another burn."""
    record = folder.records / f"{file_name(state.host)}.json"
    if state.seen and record.exists():
        (aside := folder.path / "earlier" / file_name(state.id)).mkdir(parents=True, exist_ok=True)
        record.rename(aside / record.name)


def _limits(assignment: RunAssignment) -> Limits:
    """Keep an ongoing run's limits. A leftover job of a finished run sets none for a new one."""
    continued = assignment.attached and (assignment.active_store or not assignment.may_start)
    jobs = sorted(assignment.attached, key=lambda job: not job.cached or job.cached.state.reported)
    return jobs[0].state.settings.limits if continued else assignment.settings.limits


def _cached_folder(assignment: RunAssignment) -> RunFolder | None:
    return next((job.cached.jobs.folder for job in assignment.attached if job.cached), None)


def _rest_of_the_run(assignment: RunAssignment, hosts: Sequence[str]) -> Path | None:
    """Return the whole run's folder if only part is collected. Its records serve as peers."""
    folder = _cached_folder(assignment)
    if folder and (folder.peers.exists() or {*folder.hosts()} - {*hosts}):
        return folder.path if any(folder.records.glob("[!.]*.json")) else None
    return None


def _new_path(assignment: RunAssignment, hosts: Sequence[str]) -> Path | None:
    """Use a subfolder of the given folder while other hosts' burns still need that folder."""
    if not (assignment.report_dir and (given := RunFolder(assignment.report_dir)).jobs.exists()):
        return assignment.report_dir
    others = JobStore(given).of({*given.hosts()} - {*hosts})
    is_ours = bool(assignment.active_store and assignment.active_store.folder.path == given.path)
    if is_ours or any(job.live and job.due_at > time.time() for job in others):
        return assignment.report_dir / "parts" / new_id()
    return assignment.report_dir


def _retested_run(
    given: str | None, limit: str | None, hosts: Sequence[str], saved: Sequence[RunFolder]
) -> Path | None:
    """Return the earlier run whose hosts are a retest's peers. `saved` has the newest first."""
    if given == NO_RUN:
        return None
    if given:
        if not RunFolder(path := Path(given).expanduser().absolute()).records.is_dir():
            raise UsageError(f"burnin_report_fleet: {given} is not the folder of a run")
        return path
    for pattern in (limit or "").split(","):
        listed_in = RunFolder(Path(pattern.strip()[1:]).absolute().parent)
        if pattern.strip().startswith("@") and listed_in.records.is_dir():
            return listed_in.path
    # If all the hosts failed their last run, this is a retest, however they were selected.
    last = next((run for run in saved if {*_hosts_of(run)} & {*hosts}), None)
    if last and last.peers.exists() and not (last.path / JSON_NAME).exists():
        return last.path if {*hosts} <= {*last.hosts()} else None  # a retest that was cut short
    if last and (failed := last.path / FAILED_NAME).exists():
        has_others = last.peers.exists() or len(last.hosts()) > len(hosts)
        if has_others and {*hosts} <= {*failed.read_text("utf-8", "replace").splitlines()}:
            return last.path
    return None


def _hosts_of(run: RunFolder) -> Sequence[str]:
    try:
        return run.hosts()
    except UsageError:  # a damaged earlier run must not stop this one
        return ()
