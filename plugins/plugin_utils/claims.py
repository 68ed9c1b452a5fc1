"""Whether a host has a burn that still awaits its report, and whether that is the one asked for.

The host knows best. Where it is silent, or has lost its files, the controller's notes stand in.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

from ...python.fleetburn.plan.model import Plan
from ...python.fleetburn.report.folder import RunFolder
from ...python.fleetburn.report.wording import clock_time, utc
from .answers import Look
from .jobs import Jobs, JobState, status_of
from .settings import Settings, going_on_with


@dataclass(frozen=True)
class Note:
    """The last that any run's folder knew of a host."""

    jobs: Jobs
    state: JobState


@dataclass(frozen=True)
class Claim:
    state: JobState  # with which to follow it
    is_open: bool  # it runs, or no report has it yet
    note: Note | None  # about this same job
    conflict: str | None = None  # why it does not answer today's question
    in_reach: bool = True


def latest_notes(hosts: Sequence[str], folders: Sequence[RunFolder]) -> dict[str, Note]:
    """`folders`: the newest first."""
    notes: dict[str, Note] = {}
    for jobs in (Jobs(folder) for folder in folders if folder.jobs.exists()):
        unknown = [host for host in hosts if host not in notes]
        notes |= {state.host: Note(jobs, state) for state in jobs.of(unknown)}
    return notes


def claim_of(host: str, settings: Settings, look: Look, notes: Mapping[str, Note]) -> Claim | None:
    note, job, answer = notes.get(host), look.job, look.answer
    if note and job and note.state.id == job.id:
        return _told_by_the_host(host, settings, look, note)
    if note and note.state.live and not note.state.reported and note.state.address == look.address:
        state = _resumed(note.state, settings, look)
        if answer and answer.state_dir != state.state_dir:
            where = (
                f"it keeps a burn in {state.state_dir}, and this playbook looks in "
                f"{answer.state_dir}; give the same user, --become and burnin_state_dir"
            )
            return Claim(state, True, note, where, in_reach=False)
        if not job:
            return Claim(state, True, note, _other_plan(state, settings.plan))
    return _told_by_the_host(host, settings, look, None)


def _told_by_the_host(host: str, settings: Settings, look: Look, note: Note | None) -> Claim | None:
    answer, job, now = look.answer, look.job, time.time()
    if not (answer and job):
        return None
    # A host may have been out of reach just when it was to be told.
    reported = job.collected or bool(note and note.state.reported and note.state.home)
    is_open = job.running or not reported
    spec, progress, outlook = job.read_spec(), job.read_progress(), job.read_outlook()
    state = JobState(host, "unknown", job.id, settings, look.address, state_dir=answer.state_dir)
    if spec is None:
        return Claim(state, is_open, None, "it has a burn whose job.json is unreadable", False)
    if note:
        state = _resumed(note.state, settings, look)
    else:
        state = replace(
            state,
            run_id=spec.run_id,
            settings=replace(settings, plan=spec.plan),
            boot_id=spec.boot_id,
            python=spec.python,
            library=spec.library,
            starts_at=spec.start_at,
        )
    if not state.home:
        if progress and not job.running:
            progress = replace(progress, phase="ended")
        left_s = progress.real_seconds_left if progress else spec.plan.real_duration_s
        state = replace(
            state,
            status=status_of(progress),
            seen=True,
            ends_at=now + left_s * job.running,
            advanced_at=now,
            progress=progress,
            failures=outlook.failures,
        )
    conflict = _other_plan(state, settings.plan)
    # A restart that left the host with no driver at all is the burn's own finding.
    if answer.driver != spec.driver and (answer.driver or outlook.ended):
        conflict = (
            f"its burn of {utc(state.starts_at)} ran with driver {spec.driver or 'none'}, "
            f"and it now has {answer.driver or 'none'}"
        )
    return Claim(state, is_open, note, conflict)


def _resumed(state: JobState, settings: Settings, look: Look) -> JobState:
    state = replace(state, settings=going_on_with(state.settings, settings), reported=False)
    if state.home or look.answer:
        return state
    return replace(state, status="unreachable", silent_since=time.time())


def same_plan(one: Plan, other: Plan) -> bool:
    return not _differences(one, other)


def _differences(one: Plan, other: Plan) -> list[str]:
    # A host's phase follows from its place among the play's hosts.
    names = (field.name for field in fields(Plan) if field.name != "pulse_phase")
    return [name for name in names if getattr(one, name) != getattr(other, name)]


def _other_plan(state: JobState, wanted: Plan) -> str | None:
    plan = state.settings.plan
    if not (differences := _differences(plan, wanted)):
        return None
    had, asked = (f"{each.profile}, {clock_time(each.duration_s)}" for each in (plan, wanted))
    how = f"{had}, not {asked}" if had != asked else f"it differs in {', '.join(differences)}"
    return f"its burn of {utc(state.starts_at)} has another plan ({how})"
