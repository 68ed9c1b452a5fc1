"""Whether a host has a burn that still awaits its report, and whether that is the one asked for.

The host knows best. Where it is silent, or has lost its files, the controller's notes stand in.
"""

import time
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

from ...agent.commands.job_spec import JobSpec
from ...model.plan import Plan
from ...report.wording import clock_time, utc
from ...store.run_folder import RunFolder
from ..settings import Settings, going_on_with
from .answers import Answer, HostJob, Look
from .state import Jobs, JobState, status_of

_RESTART = "To end it and burn anew, add -e burnin_restart=true"
_WAYS_OUT = f"To have that burn's report, run the playbook fleetburn.gpu.collect. {_RESTART}"


@dataclass(frozen=True)
class Note:
    """The last that any run's folder knew of a host."""

    jobs: Jobs
    state: JobState


@dataclass(frozen=True)
class Conflict:
    """Why a burn does not answer today's question."""

    reason: str
    advice: str = _WAYS_OUT
    can_collect: bool = True
    can_restart: bool = True


@dataclass(frozen=True)
class Claim:
    state: JobState  # with which to follow it
    is_open: bool  # it runs, or no report has it yet
    note: Note | None  # about this same job
    conflict: Conflict | None = None
    job: HostJob | None = None  # None: it rests on the note alone


def latest_notes(hosts: Sequence[str], folders: Sequence[RunFolder]) -> dict[str, Note]:
    """`folders`: the newest first."""
    notes: dict[str, Note] = {}
    for jobs in (Jobs(folder) for folder in folders if folder.jobs.exists()):
        unknown = [host for host in hosts if host not in notes]
        notes |= {state.host: Note(jobs, state) for state in jobs.of(unknown)}
    return notes


def claim_of(host: str, settings: Settings, look: Look, note: Note | None) -> Claim | None:
    job, answer = look.job, look.answer
    if note and not (job and note.state.id == job.id):
        if claim := _from_the_note(note, settings, look):
            return claim
        note = None
    if not (answer and job):
        return None
    # A host may have been out of reach just when it was to be told.
    reported = job.collected or bool(note and note.state.reported and note.state.home)
    is_open, spec = job.running or not reported, job.read_spec()
    state = JobState(host, "unknown", job.id, settings, look.address, state_dir=answer.state_dir)
    if spec is None:
        unreadable = Conflict("it has a burn whose job.json is unreadable", _RESTART, False)
        return Claim(state, is_open, None, unreadable, job)
    if note:
        state = resumed(note.state, settings)
    else:
        state = replace(state, run_id=spec.run_id, settings=replace(settings, plan=spec.plan))
    if not state.home:
        state = _as_the_host_has_it(state, job, spec)
    conflict = _other_driver(state, answer, job, spec) or _other_plan(state, settings.plan)
    return Claim(state, is_open, note, conflict, job)


def resumed(state: JobState, settings: Settings) -> JobState:
    return replace(state, settings=going_on_with(state.settings, settings), reported=False)


def _from_the_note(note: Note, settings: Settings, look: Look) -> Claim | None:
    if not note.state.live or note.state.reported or note.state.address != look.address:
        return None
    state, answer = resumed(note.state, settings), look.answer
    if answer and answer.state_dir != state.state_dir:
        is_over = time.time() > state.due_at
        where = Conflict(
            f"it keeps a burn in {state.state_dir}, and this playbook looks in {answer.state_dir}",
            "Give the same user, --become and burnin_state_dir" + f". {_RESTART}" * is_over,
            can_collect=False,
            can_restart=is_over,
        )
        return Claim(state, True, note, where)
    if not answer:
        state = replace(state, status="unreachable", silent_since=time.time())
    return None if look.job else Claim(state, True, note, _other_plan(state, settings.plan))


def _as_the_host_has_it(state: JobState, job: HostJob, spec: JobSpec) -> JobState:
    progress, now = job.read_progress(), time.time()
    if progress and not job.running:
        progress = replace(progress, phase="ended")
    return replace(
        state,
        status=status_of(progress),
        seen=True,
        boot_id=spec.boot_id,
        python=spec.python,
        library=spec.library,
        starts_at=state.starts_at or spec.start_at,
        ends_at=now + state.seconds_left(progress) * job.running,
        advanced_at=now,
        progress=progress,
        failures=job.read_outlook().failures,
    )


def _other_driver(state: JobState, answer: Answer, job: HostJob, spec: JobSpec) -> Conflict | None:
    # A restart that left the host with no driver at all is the burn's own finding.
    if answer.driver == spec.driver or not (answer.driver or job.read_outlook().ended):
        return None
    return Conflict(
        f"its burn of {utc(state.starts_at)} ran with driver {spec.driver or 'none'}, "
        f"and it now has {answer.driver or 'none'}"
    )


def same_plan(had: Plan, wanted: Plan) -> bool:
    return not _differences(had, wanted)


def _differences(had: Plan, wanted: Plan) -> list[str]:
    # A burn's plan also has the programs that the role installed, which no variable names.
    named = {name: path for name, path in vars(wanted.programs).items() if path}
    wanted = replace(wanted, programs=replace(had.programs, **named))
    # A host's phase follows from its place among the play's hosts.
    names = (field.name for field in fields(Plan) if field.name != "pulse_phase")
    return [name for name in names if getattr(had, name) != getattr(wanted, name)]


def _other_plan(state: JobState, wanted: Plan) -> Conflict | None:
    plan = state.settings.plan
    if not (differences := _differences(plan, wanted)):
        return None
    had, asked = (f"{each.profile}, {clock_time(each.duration_s)}" for each in (plan, wanted))
    how = f"{had}, not {asked}" if had != asked else f"it differs in {', '.join(differences)}"
    return Conflict(f"its burn of {utc(state.starts_at)} has another plan ({how})")
