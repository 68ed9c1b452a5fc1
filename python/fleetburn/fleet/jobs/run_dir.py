"""Gives a roster its folder: the one that its burns were followed in, or a new one."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...errors import UsageError
from ...model.limits import Limits
from ...store.run_folder import FAILED_NAME, Baseline, RunFolder, file_name
from .assignment import Place, Roster, new_id
from .retest import NO_RUN, saved_fleet
from .state import Jobs, JobState


@dataclass(frozen=True)
class Opened:
    folder: RunFolder
    fleet: Path | None = None  # the run from which a new folder has its peers
    baseline: Baseline | None = None


def open_folder(roster: Roster, dropped: Sequence[str], limit: str | None) -> Opened:
    """`dropped` left the play before the run began, and `limit` is Ansible's --limit."""
    hosts, limits = [*roster.places, *dropped], _limits(roster)
    followed = roster.followed_in.folder if roster.followed_in else None
    if followed and {*followed.hosts()} <= {*hosts} and roster.given in (None, followed.path):
        baseline = _baseline(roster, followed)
        followed.rejoin(hosts, limits, baseline)
        return Opened(followed, baseline=baseline)
    given_fleet = roster.settings.report_fleet
    fleet = None if given_fleet else _rest_of_the_run(roster, hosts)
    if not fleet and (roster.starts or given_fleet):
        fleet = saved_fleet(given_fleet, limit, hosts, roster.saved)
    # A host that failed against its baseline must not pass a retest for the lack of it.
    retested = RunFolder(fleet) if fleet and not given_fleet else None
    baseline = _baseline(roster, _noted_folder(roster) or retested)
    path = _new_path(roster, hosts)
    # It would move aside, and the same command could then not attach.
    listed = path / FAILED_NAME if path and FAILED_NAME in (limit or "") else None
    failed = listed.read_bytes() if listed and listed.exists() else None
    folder = RunFolder.begin(path, hosts, limits, fleet, baseline)
    if listed and failed:
        listed.write_bytes(failed)
    return Opened(folder, fleet, baseline)


def given_baseline(roster: Roster) -> Baseline | None:
    given = roster.settings.report_baseline
    if not given or given == NO_RUN:
        return None
    plans = (place.state.settings.plan for place in roster.places.values())
    simulated = {plan.simulation is not None for plan in plans}
    try:
        return Baseline.for_a_burn(Path(given).expanduser().absolute(), simulated)
    except UsageError as error:
        raise UsageError(f"burnin_report_baseline: {error}") from None


def _baseline(roster: Roster, goes_on: RunFolder | None) -> Baseline | None:
    """The one given, or else that of the run which this one continues."""
    given, kept = roster.settings.report_baseline, goes_on.baseline() if goes_on else None
    if not given:
        return kept
    # The run that was meant has moved aside, for the burn to which this playbook attaches.
    if goes_on and kept and roster.rejoined and _is_at(goes_on, given):
        return kept
    return given_baseline(roster)


def _is_at(folder: RunFolder, path: str) -> bool:
    return Path(path).expanduser().resolve() == folder.path.resolve()


def enter(roster: Roster, jobs: Jobs) -> None:
    for host, place in roster.places.items():
        with jobs.locked(host):
            known = jobs.get(host)
            if known and known.id != place.state.id:
                _set_aside(known, jobs.folder)
                known = None
            jobs.put(_entered(place, known, jobs.folder))


def _entered(place: Place, known: JobState | None, folder: RunFolder) -> JobState:
    state, earlier = place.state, place.earlier
    has_record = bool(state.record_at) or state.status == "ended"
    if place.problem:
        folder.save(place.record())
    elif known and known.home:  # another playbook may have been quicker
        return replace(known, settings=state.settings, reported=False)
    elif has_record and earlier and earlier.folder.path != folder.path:
        folder.save(earlier.folder.record_of(state.host))
    elif has_record and not known:  # its folder has just moved aside
        folder.save(_moved_aside(folder).record_of(state.host))
    return state


def _moved_aside(folder: RunFolder) -> RunFolder:
    runs = (folder.path / "earlier").glob("*/run.json")
    return RunFolder(max(runs, key=lambda run: run.stat().st_mtime_ns).parent)


def _set_aside(state: JobState, folder: RunFolder) -> None:
    """The record of a host that has begun another burn since."""
    record = folder.records / f"{file_name(state.host)}.json"
    if state.seen and record.exists():
        (aside := folder.path / "earlier" / file_name(state.id)).mkdir(parents=True, exist_ok=True)
        record.rename(aside / record.name)


def _limits(roster: Roster) -> Limits:
    """One host's burn from a run that is over must not set the limits of a new one."""
    goes_on = roster.rejoined and (roster.followed_in or not roster.starts)
    claims = sorted(roster.rejoined, key=lambda c: not c.note or c.note.state.reported)
    return claims[0].state.settings.limits if goes_on else roster.settings.limits


def _noted_folder(roster: Roster) -> RunFolder | None:
    return next((claim.note.jobs.folder for claim in roster.rejoined if claim.note), None)


def _rest_of_the_run(roster: Roster, hosts: Sequence[str]) -> Path | None:
    """Part of a run is judged against as much of the whole as has come home."""
    folder = _noted_folder(roster)
    if folder and (folder.peers.exists() or {*folder.hosts()} - {*hosts}):
        return folder.path if any(folder.records.glob("[!.]*.json")) else None
    return None


def _new_path(roster: Roster, hosts: Sequence[str]) -> Path | None:
    """A folder in which other hosts are still being followed must stay as it is."""
    if not (roster.given and (given := RunFolder(roster.given)).jobs.exists()):
        return roster.given
    others = Jobs(given).of({*given.hosts()} - {*hosts})
    is_ours = bool(roster.followed_in and roster.followed_in.folder.path == given.path)
    if is_ours or any(job.live and job.due_at > time.time() for job in others):
        return roster.given / "parts" / new_id()
    return roster.given
