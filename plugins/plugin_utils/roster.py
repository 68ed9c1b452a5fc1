"""Decides whether each host starts a burn, rejoins one or is left out, and in what folder."""

import time
import uuid
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ...python.fleetburn import codec
from ...python.fleetburn.errors import UsageError
from ...python.fleetburn.record import Problem, record_of_problem
from ...python.fleetburn.report.folder import RunFolder, file_name
from ...python.fleetburn.report.wording import printable
from ...python.fleetburn.verdict.limits import Limits
from ...python.fleetburn.verdict.so_far import failures_so_far
from .answers import Look
from .base import LOOKED, PLANNED, Action
from .claims import Claim, claim_of, latest_notes, same_plan
from .jobs import Jobs, JobState
from .live import hosts_in_words
from .retest import saved_fleet
from .settings import Settings

# The playbooks that start burns. `collect`, `stop` and `status` take whatever plan they find.
STARTING_MODES = ("burnin", "start")

NO_BURN = Problem("not_run", "it has no burn to collect")
_WAYS_OUT = (
    "To have that burn's report, run the playbook fleetburn.gpu.collect. "
    "To end it and burn anew, add -e burnin_restart=true"
)


@dataclass(frozen=True)
class Place:
    """A host's part in the run."""

    state: JobState
    problem: Problem | None = None  # why it is left out
    earlier: Jobs | None = None  # the folder that has its record so far


class Roster:
    def __init__(
        self, mode: str, settings: Mapping[str, Settings], looks: Mapping[str, Look]
    ) -> None:
        self._settings, self.looks, self._starts = settings, looks, mode in STARTING_MODES
        self._first = next(iter(settings.values()))
        report_dir = self._first.report_dir
        self._given = Path(report_dir).expanduser().absolute() if report_dir else None
        self._saved = RunFolder.saved(self._given)
        self._notes = notes = latest_notes(list(settings), self._saved)
        self._claims = {
            host: replace(claim, conflict=None) if claim.in_reach and not self._starts else claim
            for host in settings
            if not (self._starts and settings[host].restart)
            and (claim := claim_of(host, settings[host], looks[host], notes))
        }
        self.rejoined = [c for c in self._claims.values() if c.is_open and not c.conflict]
        runs = Counter(claim.state.run_id for claim in self.rejoined)
        self._runs, self.run_id = set(runs), runs.most_common(1)[0][0] if runs else _new_id()
        self._open = self._open_folder()
        self.places = {host: self._place(host) for host in settings}

    def refuse_conflicts(self) -> None:
        """Unless others rejoin their burn, which one odd host must not hold up."""
        conflicts = {h: c.conflict for h, c in self._claims.items() if c.is_open and c.conflict}
        if conflicts and not self.rejoined:
            (host, conflict), *others = conflicts.items()
            more = f" (and so for {hosts_in_words(len(others))} more)" * bool(others)
            ways = f". Nothing was started. {_WAYS_OUT}" * self._starts
            raise UsageError(printable(f"{host}: {conflict}{more}{ways}"))

    def open(self, dropped: Sequence[str], limit: str | None) -> tuple[RunFolder, Path | None]:
        """The run's folder, and that of the saved fleet if this is a new retest."""
        hosts, fleet = [*self.places, *dropped], None
        if self._open and self._may_reuse(self._open.folder, hosts):
            self._open.folder.rejoin(hosts, self._limits())
            return self._open.folder, None
        if self._starts or self._first.report_fleet:
            fleet = saved_fleet(self._first.report_fleet, limit, hosts, self._saved)
        return RunFolder.begin(self._new_path(hosts), hosts, self._limits(), fleet), fleet

    def enter(self, jobs: Jobs) -> None:
        for host, place in self.places.items():
            state, earlier = place.state, place.earlier
            with jobs.locked(host):
                known = jobs.get(host)
                if known and known.id != state.id:
                    _set_aside(known, jobs.folder)
                if known and known.home and known.id == state.id and not place.problem:
                    state = replace(known, settings=state.settings, reported=False)
                elif place.problem:
                    jobs.folder.save(record_of_problem(host, place.problem, state.settings.plan))
                elif earlier and earlier.folder.path != jobs.folder.path:
                    if state.record_at or state.status == "ended":
                        jobs.folder.save(earlier.folder.record_of(host))
                elif (state.home or state.record_at) and not (known and known.id == state.id):
                    # Its folder has been moved aside, so the host is asked again.
                    state = replace(state, status="burning", home=False, record_at=None)
                jobs.put(state)

    def _open_folder(self) -> Jobs | None:
        """The one in which most of the rejoined burns were being followed."""
        notes = [c.note for c in self.rejoined if c.note and not c.note.state.reported]
        paths = Counter(note.jobs.folder.path for note in notes)
        return Jobs(RunFolder(paths.most_common(1)[0][0])) if paths else None

    def _place(self, host: str) -> Place:
        settings, look, claim = self._settings[host], self.looks[host], self._claims.get(host)
        fresh = JobState(host, self.run_id, _new_id(), settings, look.address, look.seconds)
        if look.answer:
            fresh = replace(fresh, state_dir=look.answer.state_dir, boot_id=look.answer.boot_id)
        known = self._open.get(host) if self._open else None
        if claim and (claim.is_open or self._belongs(claim, known)):
            if not claim.conflict:
                return Place(claim.state, earlier=claim.note.jobs if claim.note else None)
            if claim.is_open:
                ways = f". {_WAYS_OUT}" * self._starts
                return left_out(fresh, Problem("not_run", claim.conflict + ways))
        if known and self._stays_out(known, settings):
            return Place(replace(known, reported=False), earlier=self._open)
        if look.problem or not self._starts:
            return left_out(fresh, look.problem or NO_BURN)
        return Place(fresh)

    def _belongs(self, claim: Claim, known: JobState | None) -> bool:
        """A burn that was collected apart from the rest of its run is still part of that run."""
        in_the_folder = known is not None and known.id == claim.state.id
        return in_the_folder or (not self._starts and claim.state.run_id in self._runs)

    def _stays_out(self, known: JobState, settings: Settings) -> bool:
        """A host that this run is done with does not begin a day's burn when the others end."""
        note, job = self._notes.get(known.host), self.looks[known.host].job
        outdated = not (note and note.state == known) or bool(known.seen and job)
        asked_anew = settings.restart or not same_plan(known.settings.plan, settings.plan)
        return known.status == "ended" and not outdated and not (self._starts and asked_anew)

    def _limits(self) -> Limits:
        return (self.rejoined[0].state.settings if self.rejoined else self._first).limits

    def _may_reuse(self, folder: RunFolder, hosts: Sequence[str]) -> bool:
        return {*folder.hosts()} <= {*hosts} and self._given in (None, folder.path)

    def _new_path(self, hosts: Sequence[str]) -> Path | None:
        """A folder in which other hosts are still being followed must stay as it is."""
        if not (self._given and (given := RunFolder(self._given)).jobs.exists()):
            return self._given
        others = Jobs(given).of({*given.hosts()} - {*hosts})
        is_ours = bool(self._open and self._open.folder.path == given.path)
        if is_ours or any(job.live and job.ends_at > time.time() for job in others):
            return self._given / "parts" / _new_id()
        return self._given


def roster_of(action: Action) -> Roster:
    plans, looks = action.of_every_host(PLANNED), action.of_every_host(LOOKED)
    return Roster(
        action.mode,
        {host: codec.loads(Settings, plan["settings"]) for host, plan in plans.items()},
        {host: codec.loads(Look, looks[host]["look"]) for host in plans},
    )


def _set_aside(state: JobState, folder: RunFolder) -> None:
    """The record of a host that has begun another burn since."""
    record = folder.records / f"{file_name(state.host)}.json"
    if state.seen and record.exists():
        (aside := folder.path / "earlier" / file_name(state.id)).mkdir(parents=True, exist_ok=True)
        record.rename(aside / record.name)


def left_out(state: JobState, problem: Problem) -> Place:
    record = record_of_problem(state.host, problem, state.settings.plan)
    failures = failures_so_far(record, state.settings.limits)
    return Place(replace(state, status="ended", failures=failures), problem)


def _new_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:8]}"
