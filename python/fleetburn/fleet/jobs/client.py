"""Finds, starts and polls one host's job. However the job ends, the host gets a record."""

import contextlib
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...agent.commands.job_spec import JobSpec
from ...errors import FormatError
from ...model.record import Problem
from ...store import codec
from ..settings import Settings
from ..task_results import HostConnection, Result, problem_of
from .answers import FirstContact, parse_answer, unusable_answer
from .assignment import STARTING_MODES
from .baseline import baseline_probes
from .current_run import CHECK_MODE, CurrentRun, without_check_mode
from .invitations import Invitations, ask_address
from .polling import Poll
from .state import JobState
from .timing import StartSchedule, planned_end
from .watching import failure_lines

_SHORTEST_CALL_S, _LONGEST_CALL_S = 15, 60
_CLOCK_READINGS, _QUICK_READING_S = 3, 0.5
_NO_RUNTIME = Problem("not_run", "run the role fleetburn.gpu.burnin_runtime first")
_ALREADY_OVER = (
    "nothing was started, since its last burn has ended and awaits its report: run the playbook "
    "fleetburn.gpu.collect, or add -e burnin_restart=true"
)


def stops_existing_job(mode: str, settings: Settings) -> bool:
    return mode == "stop" or (settings.restart and mode in STARTING_MODES)


def started_late(run: CurrentRun, state: JobState) -> bool:
    """Return True if a job that has just been started has missed the fleet's common start."""
    has_common_start = len(run.starting) > 1 and state.settings.start_lead != 0
    return has_common_start and state.live and time.time() > state.starts_at


@dataclass(frozen=True)
class JobClient:
    host: str
    connection: HostConnection
    check_mode: bool = False

    def find(self, settings: Settings, address: str, stop: bool) -> FirstContact:
        """Ask the host for its latest job, and with `stop` tell that job to end."""
        began = time.monotonic()
        result = self._call("found", settings, _LONGEST_CALL_S, stop=stop)
        contact = FirstContact(address, time.monotonic() - began)
        if result.get("failed"):
            return replace(contact, problem=problem_of(result))
        try:
            return replace(contact, answer=parse_answer(result))
        except FormatError as error:
            return replace(contact, problem=unusable_answer(error))

    def ask_address(self, run: CurrentRun, runtime: Result) -> None:
        """Learn where the host will listen in a fabric test, or leave it out."""
        if (state := run.job(self.host)).status != "waiting" or "library" not in runtime:
            return
        if self.check_mode and runtime.get("changed"):
            return  # what would answer has not been installed
        archive = [str(runtime["python"]), "-IS", str(runtime["library"])]
        answer = ask_address(self.connection, state, archive, run.all_local)
        if isinstance(answer, Problem):
            self.give_up(run, answer)
        else:
            Invitations(run.scratch).add(answer)

    def start(self, run: CurrentRun, runtime: Result, schedule: StartSchedule) -> JobState | None:
        """Start the job, if it is waiting. `runtime` is the result of the `runtime` action."""
        with run.jobs.locked(self.host):
            if (state := run.job(self.host)).status != "waiting":
                return None
            state = _with_programs(state, runtime.get("programs", {}))
            if "library" in runtime:
                start_at = schedule.start_of(run.starting.index(self.host))
                state = self._launch(run, state, runtime, start_at)
            else:
                state = Poll(state, run.jobs.folder).give_up(_NO_RUNTIME)
            run.jobs.put(state)
        return state

    def poll(self, run: CurrentRun, stopping: bool) -> None:
        if not (state := run.job(self.host)).live:
            return
        result = self._poll(state, state.wants_record(time.time()), stopping)
        with run.jobs.locked(self.host):
            if not (latest := run.job(self.host)).live:
                return  # another playbook has collected it meanwhile
            poll = Poll(latest, run.jobs.folder, stopping)
            run.jobs.put(poll.take(result))
        if poll.is_stuck:
            self._poll(state, unfinished_record=False, stop=True)

    def give_up(self, run: CurrentRun, problem: Problem) -> None:
        """Record why a job that was waiting will not be started."""
        with run.jobs.locked(self.host):
            if (state := run.job(self.host)).status == "waiting":
                run.jobs.put(Poll(state, run.jobs.folder).give_up(problem))

    def mark_reported(self, run: CurrentRun) -> None:
        """Mark both sides: the host may miss the call, and another controller may come next."""
        if (state := run.job(self.host)).record_fetched:
            self._call("collected", state.settings, id=state.id)
        with run.jobs.locked(self.host):
            run.jobs.put(replace(run.job(self.host), reported=True))
        for jobs in run.other_stores:
            if jobs.get(self.host):
                with jobs.locked(self.host):
                    if known := jobs.get(self.host):
                        jobs.put(replace(known, reported=True))

    def why_not_burning(self, run: CurrentRun) -> str:
        """Return what is wrong with the job so far, or an empty text."""
        state = run.job(self.host)
        complaints = ["it does not answer"] if state.status == "unreachable" else []
        if state.record_fetched and self.host not in run.starting:
            complaints.append(_ALREADY_OVER)
        failures = without_check_mode(state.failures) if self.check_mode else state.failures
        return "; ".join([*complaints, *failure_lines(self.host, failures)])

    def _launch(
        self, run: CurrentRun, state: JobState, runtime: Result, start_at: float
    ) -> JobState:
        settings, python, library = state.settings, str(runtime["python"]), str(runtime["library"])
        spec = JobSpec(self.host, state.run_id, settings.plan, settings.limits, python, library)
        baseline = baseline_probes(self.host, settings, run.jobs.folder)
        # The secret travels apart, as an option that Ansible keeps out of its output and its logs.
        if invitation := Invitations(run.scratch).of(self.host):
            spec = replace(spec, invitation=replace(invitation, secret=""))
        start_at_uptime = self._uptime_at(start_at)
        result = self._call(
            "started",
            settings,
            2 * _LONGEST_CALL_S,  # it may wait for an earlier burn's end, and for systemd
            id=state.id,
            stop=settings.restart,
            spec=codec.dumps(spec),
            baseline=codec.dumps(baseline) if baseline else None,
            secret=invitation.secret if invitation else None,
            prometheus_dir=settings.prometheus_dir,
            start_in=max(0.0, start_at - time.time()),
            start_at_uptime=start_at_uptime,
        )
        problem = problem_of(result) if result.get("failed") else None
        if self.check_mode or (problem and problem.kind != "unreachable"):
            return Poll(state, run.jobs.folder).give_up(problem or CHECK_MODE)
        with contextlib.suppress(FormatError):  # a new driver may have rebooted the host by now
            state = replace(state, boot_id=parse_answer(result).boot_id or state.boot_id)
        now = time.time()
        return replace(
            state,
            status="unreachable" if problem else "preparing",
            seen=not problem,
            python=python,
            library=library,
            starts_at=start_at,
            ends_at=planned_end(start_at, now, settings.plan.real_duration_s),
            advanced_at=now,
            silent_since=now,
        )

    def _uptime_at(self, moment: float) -> float | None:
        """Convert a time on the controller's clock to the host's uptime."""
        estimates: list[float] = []
        while len(estimates) < _CLOCK_READINGS and (asked_at := time.time()) < moment:
            result = self.connection.shell(["cat", "/proc/uptime"], _LONGEST_CALL_S)
            if (uptime_s := _first_number(result.get("line", ""))) is None:
                break
            estimates.append(uptime_s + moment - time.time())
            if time.time() - asked_at < _QUICK_READING_S:
                break
        return max(estimates, default=None)  # a delayed reading can only make an estimate too low

    def _poll(self, job: JobState, unfinished_record: bool, stop: bool) -> Result:
        record = "any" if unfinished_record else "final"
        command = [job.python, "-IS", job.library, "poll", job.state_dir, self.host, job.id, record]
        if stop:
            command.append("stop")
        result = self.connection.shell(command, _deadline_s(job.settings), become=True)
        if result.get("failed"):
            return result
        with contextlib.suppress(FormatError):
            answer: Result = codec.expect(codec.parse_json(result["line"]), dict)
            parse_answer(answer)
            return answer
        # A reboot may have emptied the state folder. The slower module needs no runtime.
        return self._call("polled", job.settings, id=job.id, stop=stop, record=record)

    def _call(self, state: str, settings: Settings, deadline_s: float = 0, **more: Any) -> Result:
        more |= {"state": state, "name": self.host, "state_dir": settings.state_dir}
        return self.connection.call("job", deadline_s or _deadline_s(settings), **more)


def _deadline_s(settings: Settings) -> float:
    return min(max(settings.host_timeout, _SHORTEST_CALL_S), _LONGEST_CALL_S)


def _with_programs(state: JobState, installed: Mapping[str, str]) -> JobState:
    plan = state.settings.plan
    programs = replace(plan.programs, **{name: str(path) for name, path in installed.items()})
    return replace(state, settings=replace(state.settings, plan=replace(plan, programs=programs)))


def _first_number(line: str) -> float | None:
    with contextlib.suppress(ValueError, IndexError):
        number = float(line.split()[0])
        return number if math.isfinite(number) else None
    return None
