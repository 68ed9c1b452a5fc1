"""Takes one GPU through the plan, with its worker process, its sampler and its watchdog."""

import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import Enum

from ..backends.hardware import HardwareError, Sensors, refuse_unless_ready, refuse_without_fabric
from ..model.progress import GpuProgress
from ..model.record import Identity, Problem, Workload
from ..model.stage import StageSpec
from ..stages.base import Go, Work
from .child_process import ChildProcess, Exited
from .collective.seat import Seat
from .collective.session import CollectiveSession, Setbacks
from .heat_guard import too_hot
from .remeasure import StageOutcome
from .telemetry.gpu_log import GpuLog
from .telemetry.sampler import HealthReading, Sampler, TimedSample
from .telemetry.stage_meter import StageMeter
from .worker.protocol import (
    Accepted,
    Assignment,
    Child,
    Done,
    Failed,
    Message,
    Prepare,
    Ready,
    Refused,
    Skipped,
    Stop,
    Traced,
)

STOP_TIMEOUT_S = 5.0
_PREPARE_TIMEOUT_S = 40.0  # at least
_LOADING_TIMEOUT_S = 300.0  # many workers may read a gigabyte of libraries from a cold disk


class State(Enum):
    CHECKING = "checking"  # the first readings are not yet in
    IDLE = "waiting"  # for the other GPUs, between two stages
    PREPARING = "preparing"
    READY = "ready"
    LOADED = "burning"
    CLOSING = "closing"  # the load is over; the last readings are not yet in
    ENDED = "done"


WORKING = (State.CHECKING, State.PREPARING, State.LOADED)
WAITING = (State.IDLE, State.READY)
_RATE_SHOWN = (State.LOADED, State.CLOSING, State.ENDED)


@dataclass(frozen=True)
class HostState:
    """The GPUs of a host share this state."""

    clock: Callable[[], float]
    clock_speed: float
    wake: threading.Event = field(default_factory=threading.Event)
    worker_pids: set[int] = field(default_factory=set)


class GpuRun:
    def __init__(self, assignment: Assignment, sensors: Sensors, host_state: HostState) -> None:
        self.state = State.CHECKING
        self.identity = assignment.gpu
        self.log = GpuLog(assignment.gpu)
        self.refusal: str | None = None
        self.worker: Child | None = None
        self.silent_s = 0.0
        self._assignment, self._plan = assignment, assignment.plan
        self._host_state, self._clock, self._meters = host_state, host_state.clock, self.log.meters
        self._sampler = Sampler(sensors, host_state.clock, host_state.clock_speed)
        self._only_reads = self._plan.allow_busy and not self._plan.stages
        if self._only_reads:
            self._sampler.finish()  # it takes its last readings right after its first
        self._inbox: deque[Message | Exited] = deque()
        self._in_state_s = 0.0
        self._stop_timeout_s: float | None = None  # set once it has been told to stop
        self._peer: int | None = None
        self._load_span_s = (float("inf"), float("inf"))  # of the latest stage, by the clock
        self._sampled_at_s, self._in_use = 0.0, False
        self._has_gpu_alone = True  # False while other GPUs' workers may have a context on this one

    @property
    def done_s(self) -> float:
        """Return how many seconds of the plan this GPU has done."""
        stages = zip(self._meters, self._plan.stages, strict=False)
        return sum(meter.share_done * spec.duration_s for meter, spec in stages)

    @property
    def _latest_spec(self) -> StageSpec:
        return self._plan.stages[len(self._meters) - 1]

    @property
    def _waits_for_ranks(self) -> bool:
        """All GPUs fall silent when one rank does, so the group has the only watchdog for that."""
        is_busy = self.state in (State.PREPARING, State.LOADED) and self._stop_timeout_s is None
        return is_busy and isinstance(self.worker, Seat)

    def start_worker(self, positions: tuple[int, ...], peers: tuple[Identity, ...]) -> None:
        self.worker = process = ChildProcess("worker.main", Message, self._new_inbox())
        process.send(replace(self._assignment, positions=positions, peers=peers))
        self._host_state.worker_pids.add(process.pid)
        self._peer, self._has_gpu_alone = None, not peers
        self._enter(State.PREPARING)

    def new_session(
        self, positions: tuple[int, ...], gpus: tuple[Identity, ...], setbacks: Setbacks
    ) -> CollectiveSession:
        """Make the session for these host-wide stages, which the host's other GPUs also join."""
        assignment = replace(self._assignment, positions=positions)
        return CollectiveSession(assignment, gpus, setbacks, self._host_state.worker_pids)

    def join(self, session: CollectiveSession) -> None:
        self.worker = session.seat(self.identity, self._new_inbox())
        self._peer, self._has_gpu_alone = None, False

    def _new_inbox(self) -> Callable[[Message | Exited], None]:
        inbox = self._inbox = deque()  # so that the previous worker's exit is not read as a crash

        def deliver(message: Message | Exited) -> None:
            inbox.append(message)
            self._host_state.wake.set()

        return deliver

    def prepare(self, position: int, peer: int | None) -> None:
        assert self.worker
        spec = self._plan.stages[position]
        if reason := spec.skip_reason(self.identity.capability, self._assignment.gpu_count):
            self.skip(position, reason, unsupported=True)
        else:
            self._peer = peer
            self._enter(State.PREPARING)
            self.worker.send(Prepare(position, peer))

    def skip(self, position: int, reason: str, unsupported: bool = False) -> None:
        name = self._plan.stages[position].stage_name(self.identity.capability or 0)
        workload = Workload(name, "", "", "", 0, 0, 0)
        self._meters.append(StageMeter(workload, reason, unsupported=unsupported))

    def go(self, go: Go) -> None:
        assert self.worker
        self._meters[-1].begin(go.duration_s, self._clock())
        self._load_span_s = (self._clock(), float("inf"))
        self._enter(State.LOADED)
        self.worker.send(go)

    def latest_result(self) -> StageOutcome | None:
        if not (self._meters and self.log.health.before):
            return None
        limit_w = self.log.health.before.power_limit_w
        return StageOutcome(self.identity, limit_w, self._meters[-1].result())

    def repeat(self) -> None:
        if not self._meters[-1].skipped:
            self._enter(State.READY)

    def stop(self, timeout_s: float = STOP_TIMEOUT_S) -> None:
        """Stop early, but let a running stage first check its outstanding results."""
        if self.state is State.LOADED and self.worker and self._stop_timeout_s is None:
            self._stop_timeout_s = timeout_s
            self.worker.send(Stop())
        elif self.state in (State.CHECKING, State.PREPARING, *WAITING):
            self.close()

    def close(self, problem: Problem | None = None) -> None:
        if problem:
            copying = self.state in (State.PREPARING, State.LOADED)
            self.add_problem(replace(problem, peer=self._peer if copying else None))
        if isinstance(self.worker, Seat):
            self.worker.leave()
        self._enter(State.CLOSING)
        self._sampler.finish()

    def tick(self, real_s: float) -> None:
        """Handle the messages of the worker and the sampler, and run the watchdog."""
        if self.state is State.ENDED:
            return
        self.silent_s += real_s
        self._in_state_s += real_s
        if self._waits_for_ranks:
            self.silent_s = 0.0
        sampling = self._sampler.running  # read first: once it is false, its inbox is complete
        self._take_readings()
        while self._inbox and self.state is not State.CLOSING:
            self.silent_s = 0.0
            self._take_message(self._inbox.popleft())

        if not sampling:  # its last readings are in, or the GPU is lost, or NVML is silent
            self.end()
        elif self.state is State.LOADED:
            self._watch_load()
        elif self.state is State.PREPARING:
            self._watch_preparation()

    def progress(self) -> GpuProgress:
        status = self._meters[-1].workload.name if self.state is State.LOADED else self.state.value
        return self.log.progress(status, with_rate=self.state in _RATE_SHOWN)

    def _watch_load(self) -> None:
        if self._stop_timeout_s is not None and self.silent_s > self._stop_timeout_s:
            self.close()
        elif self.silent_s > self._plan.hang_timeout_s:
            self.close(Problem("hang", f"no work finished for {self._plan.hang_timeout_s:g} s"))

    def _watch_preparation(self) -> None:
        assert self.worker
        if self.silent_s > 1 and self._in_state_s < _LOADING_TIMEOUT_S and self.worker.is_loading():
            self.silent_s = 0.0
        if self.silent_s > max(_PREPARE_TIMEOUT_S, self._plan.hang_timeout_s):
            self.close(Problem("hang", f"CUDA was not ready after {self._in_state_s:.0f} s"))

    def _take_message(self, message: Message | Exited) -> None:
        match message:
            case Accepted():
                self._enter(State.IDLE)
            case Skipped(reason) if self.state is State.LOADED:
                self._meters[-1].skipped = reason
                self._take_message(Done())
            case Skipped(reason):
                self.skip(len(self._meters), reason)
                self._enter(State.IDLE)
            case Ready(workload):
                spec = self._plan.stages[len(self._meters)]
                self._meters.append(StageMeter(workload, application=spec.is_application))
                self._enter(State.READY)
            case Work():
                meter = self._meters[-1]
                meter.add_work(message, self._clock())
                if meter.warm and not meter.incident:
                    self._sampler.steady_stage = len(self._meters) - 1
                    self._sampler.warm |= self._is_loading_gpu(self._latest_spec)
            case Traced(incident):
                self._meters[-1].incident, self._sampler.steady_stage = incident, None
            case Done():
                self._meters[-1].end()
                self._enter(State.IDLE)
                if self._stop_timeout_s is not None:
                    self.close()
            case Refused(reason):
                self.refusal = f"GPU {self.identity.index}: {reason}"
                self.close(Problem("not_run", reason))
            case Failed(problem):
                self.close(problem)
            case Exited(how):
                self.close(Problem("crash", f"its worker {how}"))

    def _take_readings(self) -> None:
        while self._sampler.inbox:
            match self._sampler.inbox.popleft():
                case TimedSample() as reading:
                    self._take_sample(reading)
                case HealthReading() as reading:
                    self._take_health(reading)
        while self._sampler.instant_power_w:
            watts = self._sampler.instant_power_w.popleft()
            if self._sampler.watching_power:  # or it is left over from a stage that has ended
                self._meters[-1].add_instant_power(watts)

    def _take_sample(self, reading: TimedSample) -> None:
        load_began_s, load_ended_s = self._load_span_s
        loaded = load_began_s <= reading.at_s and self._sampled_at_s <= load_ended_s
        self._sampled_at_s, self._in_use = reading.at_s, bool(reading.sample.utilisation_percent)
        self.log.telemetry.add(reading.sample, reading.at_s, loaded)
        if self.state is State.LOADED:
            self._meters[-1].add_sample(reading.sample)
        heat = too_hot(reading.sample, self.identity, self._plan.stop_temperature_c)
        if heat and self._meters and not self.log.stopped:
            self.add_problem(heat)
            self.stop()
        unguarded = self._plan.stop_temperature_c and reading.sample.core_c is None
        if unguarded and self.state is State.CHECKING:
            detail = "a stop temperature is set, but it reports no temperature"
            self.close(Problem("not_run", detail))

    def _take_health(self, reading: HealthReading) -> None:
        log, stage = self.log.health, reading.stage
        loading = stage is not None and self._is_loading_gpu(self._plan.stages[stage])
        meter = None if stage is None else self._meters[stage]
        # A link may slow down in the pauses of a stage with no rate.
        log.add(reading.health, reading.at_s, bool(loading and meter and meter.workload.unit))
        if reading.occasion != "routine":
            setattr(log, reading.occasion, reading.health)
        own_pids, allowed = self._host_state.worker_pids, self._plan.allow_processes
        health = log.without_allowed(reading.health, own_pids, allowed)
        if self._has_gpu_alone and (meter or (reading.occasion == "after" and self._meters)):
            log.note_processes(health, own_pids)
        elif meter and isinstance(self.worker, Seat):
            log.note_processes_beside_ranks(health, own_pids)
        if reading.occasion == "before" and self.state is State.CHECKING:
            try:
                if self._only_reads:
                    refuse_without_fabric(reading.health)
                    self.close()  # before it can get a worker, which would open a CUDA context
                else:
                    refuse_unless_ready(reading.health, allowed)
                    self._enter(State.IDLE)
            except HardwareError as error:
                self.close(error.problem)

    def _is_loading_gpu(self, spec: StageSpec) -> bool:
        """Return False while a program leaves the GPU idle, since its PCIe link then slows down."""
        return self._in_use or not spec.starts_program

    def _enter(self, state: State) -> None:
        if self.state is State.LOADED:
            self._load_span_s = (self._load_span_s[0], self._clock())
        self.state, self.silent_s, self._in_state_s = state, 0.0, 0.0
        self._sampler.steady_stage = None
        self._sampler.watching_power = (
            state is State.LOADED and self._latest_spec.samples_instant_power
        )

    def add_problem(self, problem: Problem) -> None:
        at_s = round(self._clock(), 2)
        self.log.problems.append(replace(problem, gpu=self.identity.index, at_s=at_s))

    def end(self) -> None:
        if self._sampler.running:
            self.add_problem(Problem("unanswered", "NVML stopped answering for it"))
        elif self._sampler.problem:
            self.add_problem(self._sampler.problem)
        if self.worker:
            self.worker.kill()
        self._enter(State.ENDED)
        self._host_state.wake.set()  # the supervisor may have nothing left to wait for
