"""Decides whether each host starts a burn, rejoins one or is left out."""

import time
import uuid
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from .....plugins.plugin_utils.base import LOOKED, PLANNED, Action
from ...errors import UsageError
from ...model.record import Problem, Record, record_of_problem
from ...report.wording import counted, printable
from ...store import codec
from ...store.run_folder import RunFolder, file_name
from ...verdict.interim import failures_so_far
from ..settings import Settings
from .answers import Look
from .existing import Claim, Note, claim_of, latest_notes, resumed, same_plan
from .state import Jobs, JobState

# The playbooks that start burns. `collect`, `stop` and `status` take whatever plan they find.
STARTING_MODES = ("burnin", "start")

NO_BURN = Problem("not_run", "it has no burn to collect")
_RECENT_S = 2 * 86400


@dataclass(frozen=True)
class Place:
    """A host's part in the run."""

    state: JobState
    problem: Problem | None = None  # why it is left out
    earlier: Jobs | None = None  # the folder that has its record so far

    def record(self) -> Record:
        assert self.problem
        return record_of_problem(self.state.host, self.problem, self.state.settings.plan)


class Roster:
    def __init__(
        self,
        mode: str,
        settings: Mapping[str, Settings],
        looks: Mapping[str, Look],
        in_upgrade: bool = False,
    ) -> None:
        self.starts, self.looks, self._in_upgrade = mode in STARTING_MODES, looks, in_upgrade
        self._mode, self._settings = mode, settings
        self.settings = next(iter(settings.values()))  # for what all hosts agree in
        report_dir = self.settings.report_dir
        self.given = Path(report_dir).expanduser().absolute() if report_dir else None
        self.saved = _saved_runs(self.given)
        self._notes = latest_notes(list(settings), self.saved)
        self._claims = _without_stale({h: c for h in settings if (c := self._claim(h))})
        self.rejoined = [c for c in self._claims.values() if c.is_open and not c.conflict]
        runs = Counter(claim.state.run_id for claim in self.rejoined)
        self._runs, self.run_id = set(runs), runs.most_common(1)[0][0] if runs else new_id()
        self._still_runs = any(claim.job and claim.job.running for claim in self.rejoined)
        self.followed_in = self._followed_in()
        self.bystanders = [host for host in settings if self._is_bystander(host)]
        self.places = {host: self._place(host) for host in settings}
        for host in self.bystanders:
            del self.places[host]

    @property
    def out_of_reach(self) -> list[str]:
        """The hosts on which a load could go on unseen."""
        blocked = {host for host, claim in self._claims.items() if claim.is_open and claim.conflict}
        return [host for host in self.places if host in blocked or not self.looks[host].answer]

    def call_off(self) -> list[str]:
        """Keep another playbook from starting the hosts that it is still preparing."""
        called_off = []
        for host, note in self._notes.items():
            if note.state.status != "waiting" or note.state.address != self.looks[host].address:
                continue
            with note.jobs.locked(host):
                if note.jobs.get(host) != note.state:
                    raise UsageError("a burn is just starting; run this playbook again")
                place = left_out(note.state, Problem("not_run", "it was stopped before its burn"))
                note.jobs.folder.save(place.record())
                note.jobs.put(place.state)
            called_off.append(host)
        return called_off

    def refuse_conflicts(self) -> None:
        """Unless others rejoin their burn, which one odd host must not hold up. Nor an upgrade."""
        conflicts = {h: c.conflict for h, c in self._claims.items() if c.is_open and c.conflict}
        if conflicts and not (self.rejoined or self._in_upgrade):
            (host, conflict), *others = conflicts.items()
            also = f", and {counted(len(others), 'host')} more" * bool(others)
            message = f"{host}{also}: {conflict.reason}. Nothing was started. {conflict.advice}"
            raise UsageError(printable(message))

    def _claim(self, host: str) -> Claim | None:
        settings, look, note = self._settings[host], self.looks[host], self._notes.get(host)
        if not (claim := claim_of(host, settings, look, note)):
            return None
        conflict = claim.conflict
        if self.starts and settings.restart:
            return claim if conflict and not conflict.can_restart else None
        if not claim.note and _missed_a_restart(note) and self._mode not in ("stop", "status"):
            return None
        if not self.starts:
            return replace(claim, conflict=None) if conflict and conflict.can_collect else claim
        # A host that was reported as lost, and has been off since, may have been repaired.
        was_off = look.answer and look.answer.boot_id != claim.state.boot_id
        if was_off and claim.note and claim.note.state.reported:
            return replace(claim, is_open=False)
        return claim

    def _followed_in(self) -> Jobs | None:
        """The folder, with no report yet, that knows the most of the rejoined burns."""
        notes = [c.note for c in self.rejoined if c.note and not c.note.state.reported]
        paths = Counter(note.jobs.folder.path for note in notes)
        return Jobs(RunFolder(paths.most_common(1)[0][0])) if paths else None

    def _is_bystander(self, host: str) -> bool:
        """A retest may be collected without its --limit."""
        claim, jobs = self._claims.get(host), self.followed_in
        if self.starts or not jobs or (claim and claim.is_open):
            return False
        return (jobs.folder.peers / f"{file_name(host)}.json").exists() and not jobs.get(host)

    def _place(self, host: str) -> Place:
        settings, look, claim = self._settings[host], self.looks[host], self._claims.get(host)
        fresh = JobState(host, self.run_id, new_id(), settings, look.address, look.seconds)
        if look.answer:
            fresh = replace(fresh, state_dir=look.answer.state_dir, boot_id=look.answer.boot_id)
        if claim and not claim.conflict and (claim.is_open or self._belongs(claim)):
            return Place(claim.state, earlier=claim.note.jobs if claim.note else None)
        if claim and claim.conflict and claim.is_open:
            detail = f"{claim.conflict.reason}. {claim.conflict.advice}"
            return left_out(fresh, Problem("not_run", detail))
        if (note := self._notes.get(host)) and self._stays_as_it_is(note.state, note.jobs):
            return Place(resumed(note.state, settings), earlier=note.jobs)
        if look.problem or not self.starts:
            return left_out(fresh, look.problem or NO_BURN)
        return Place(fresh)

    def _belongs(self, claim: Claim) -> bool:
        """A burn that was collected apart from the rest of its run is still part of that run."""
        if not self.starts:
            return claim.state.run_id in self._runs
        known = self.followed_in.get(claim.state.host) if self.followed_in else None
        if not (known and known.id == claim.state.id):
            return False
        note = claim.note.state if claim.note else None
        just_reported = bool(note and note.reported and time.time() < note.ends_at + _RECENT_S)
        return self._still_runs or just_reported

    def _stays_as_it_is(self, known: JobState, jobs: Jobs) -> bool:
        """A host that the run is done with does not begin a day's burn when the others end."""
        settings = self._settings[known.host]
        if known.status != "ended" or (known.seen and self.looks[known.host].job):
            return False
        if not self.starts:
            return known.run_id in self._runs
        in_this_run = bool(self.followed_in and self.followed_in.folder.path == jobs.folder.path)
        asked_anew = settings.restart or not same_plan(known.settings.plan, settings.plan)
        return in_this_run and not asked_anew


def roster_of(action: Action) -> Roster:
    plans, looks = action.of_every_host(PLANNED), action.of_every_host(LOOKED)
    return Roster(
        action.mode,
        {host: codec.loads(Settings, plan["settings"]) for host, plan in plans.items()},
        {host: codec.loads(Look, looks[host]["look"]) for host in plans},
        action.is_pinned,
    )


def left_out(state: JobState, problem: Problem) -> Place:
    failures = failures_so_far(Place(state, problem).record(), state.settings.limits)
    return Place(replace(state, status="ended", failures=failures), problem)


def new_id() -> str:
    return f"{time.strftime('%Y%m%dT%H%M%SZ', time.gmtime())}-{uuid.uuid4().hex[:8]}"


def _saved_runs(given: Path | None) -> list[RunFolder]:
    """The newest first. One folder may serve several burns at once, as of rack after rack."""
    inner = [*given.glob("parts/*/run.json"), *given.glob("earlier/*/run.json")] if given else []
    runs = [*RunFolder.saved(given), *(RunFolder(path.parent) for path in inner)]
    return sorted(runs, key=lambda run: -(run.path / "run.json").stat().st_mtime_ns)


def _missed_a_restart(note: Note | None) -> bool:
    """Which was meant to end the burn that it still has."""
    return bool(
        note and note.state.settings.restart and not (note.state.seen or note.state.reported)
    )


def _without_stale(claims: dict[str, Claim]) -> dict[str, Claim]:
    """A note does not reopen a run that, by its hosts' word, another controller has reported."""
    told = [claim for claim in claims.values() if claim.job]
    elsewhere = {
        claim.state.run_id
        for claim in told
        if not claim.is_open and claim.note and not claim.note.state.reported
    } - {claim.state.run_id for claim in told if claim.is_open}
    return {h: c for h, c in claims.items() if c.job or c.state.run_id not in elsewhere}
