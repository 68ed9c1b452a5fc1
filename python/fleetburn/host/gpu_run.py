"""One GPU's way through the plan: its worker, its sampler, its watchdog and what they found."""

import threading
from collections.abc import Callable
from dataclasses import replace
from enum import Enum

from ..hardware import HardwareError, Sensors, refuse_if_occupied
from ..plan.fit import skip_reason, stage_name
from ..plan.model import GemmSpec
from ..progress import GpuProgress
from ..record import GpuRecord, Health, Identity, Problem, Workload
from ..stages.base import Go, Work
from .protocol import (
    Accepted,
    Assignment,
    Done,
    Failed,
    Message,
    Prepare,
    Ready,
    Refused,
    Skipped,
    Stop,
)
from .sampler import Reading, Sampler
from .second_look import Outcome
from .stage_meter import StageMeter
from .telemetry import TelemetryLog
from .worker_process import Exited, WorkerProcess

_PREPARE_TIMEOUT_S = 180.0  # many workers may read a gigabyte of libraries from a cold disk
STOP_TIMEOUT_S = 5.0
_LAST_READING_TIMEOUT_S = 15.0
_SHUTDOWN_MARGIN_C = 3


class State(Enum):
    IDLE = "waiting"  # for the other GPUs, between two stages
    PREPARING = "preparing"
    READY = "ready"
    LOADED = "burning"
    CLOSING = "closing"  # the load is over; the last readings are not yet in
    ENDED = "done"


_RATE_SHOWN = (State.LOADED, State.CLOSING, State.ENDED)


class GpuRun:
    def __init__(
        self,
        assignment: Assignment,
        sensors: Sensors,
        clock: Callable[[], float],
        clock_speed: float,
        wake: threading.Event,
    ) -> None:
        self.state = State.IDLE
        self.identity = assignment.gpu
        self.refusal: str | None = None
        self.problems: list[Problem] = []
        self.worker: WorkerProcess | None = None
        self._assignment, self._plan = assignment, assignment.plan
        self._clock, self._wake = clock, wake
        self._meters: list[StageMeter] = []
        self._telemetry = TelemetryLog()
        self._sampler = Sampler(sensors, clock, clock_speed)
        self._before = Health()
        self._silent_s = 0.0
        self._stop_timeout_s: float | None = None  # once it is stopping
        self._peer: int | None = None
        self._load_span_s = (float("inf"), float("inf"))  # of the latest stage, by the clock
        self._sampled_at_s = 0.0
        try:
            self._before = sensors.health()
            refuse_if_occupied(self._before)
            self._sampler.start()
        except HardwareError as error:
            self._close(error.problem)

    @property
    def done_s(self) -> float:
        """Of the plan's duration."""
        stages = zip(self._meters, self._plan.stages, strict=False)
        return sum(meter.share_done * spec.duration_s for meter, spec in stages)

    def start_worker(self, positions: tuple[int, ...], peers: tuple[Identity, ...]) -> None:
        assignment = replace(self._assignment, positions=positions, peers=peers)
        self.worker = WorkerProcess(assignment, self._wake)
        self._peer = None
        self._enter(State.PREPARING)

    def prepare(self, position: int, peer: int | None) -> None:
        assert self.worker
        spec = self._plan.stages[position]
        if reason := skip_reason(spec, self.identity.capability, self._assignment.gpu_count):
            self.skip(position, reason)
        else:
            self._peer = peer
            self._enter(State.PREPARING)
            self.worker.send(Prepare(position, peer))

    def skip(self, position: int, reason: str) -> None:
        name = stage_name(self._plan.stages[position], self.identity.capability or 0)
        self._meters.append(StageMeter(Workload(name, "", "", "", 0, 0, 0), reason))

    def go(self, go: Go) -> None:
        assert self.worker
        self._meters[-1].begin(go.duration_s)
        self._load_span_s = (self._clock(), float("inf"))
        self._enter(State.LOADED)
        self.worker.send(go)

    def outcome(self) -> Outcome | None:
        """Of the latest stage."""
        if not self._meters:
            return None
        return Outcome(self.identity, self._before.power_limit_w, self._meters[-1].result())

    def repeat(self) -> None:
        if not self._meters[-1].skipped:
            self._enter(State.READY)

    def finish(self) -> None:
        self._close()

    def stop(self, timeout_s: float = STOP_TIMEOUT_S) -> None:
        """End early, but let a running stage check the results that it has."""
        if self.state is State.LOADED and self.worker and self._stop_timeout_s is None:
            self._stop_timeout_s = timeout_s
            self.worker.send(Stop())
        elif self.state in (State.IDLE, State.PREPARING, State.READY):
            self._close()

    def tick(self, real_s: float) -> None:
        """Take in what the worker and the sampler have sent, and watch over both."""
        self._silent_s += real_s
        sampling = self._sampler.running  # read first: once it is false, its inbox is complete
        while self._sampler.inbox:
            self._take_reading(self._sampler.inbox.popleft())
        while self._sampler.instant_power_w:
            watts = self._sampler.instant_power_w.popleft()
            if self.state is State.LOADED:
                self._meters[-1].add_instant_power(watts)
        while self.worker and self.worker.inbox and self.state not in (State.CLOSING, State.ENDED):
            self._silent_s = 0.0
            self._take_message(self.worker.inbox.popleft())

        if self.state is State.CLOSING:
            if not sampling or self._silent_s > _LAST_READING_TIMEOUT_S:
                self._end(sampling)
        elif self.state is not State.ENDED and not sampling:
            self._close()  # the GPU is lost, and `_end` will say so
        elif self.state is State.LOADED and self._overstays_its_stop():
            self._close()
        elif self.state is State.LOADED and self._silent_s > self._plan.hang_timeout_s:
            self._close(Problem("hang", f"no work finished for {self._plan.hang_timeout_s:g} s"))
        elif self.state is State.PREPARING and self._silent_s > _PREPARE_TIMEOUT_S:
            self._close(Problem("hang", f"it was not ready after {_PREPARE_TIMEOUT_S:g} s"))

    def record(self) -> GpuRecord:
        return GpuRecord(
            identity=self.identity,
            before=self._before,
            under_load=self._sampler.under_load,
            after=self._sampler.after,
            telemetry=self._telemetry.result(),
            xids=self._telemetry.xids(),
            stages=tuple(meter.result() for meter in self._meters),
        )

    def progress(self) -> GpuProgress:
        meter, sample = self._meters[-1] if self._meters else None, self._telemetry.latest
        wrong = sum(meter.total.wrong for meter in self._meters)
        status = meter.workload.name if meter and self.state is State.LOADED else self.state.value
        return GpuProgress(
            index=self.identity.index,
            name=self.identity.name,
            status=self.problems[-1].kind.replace("_", " ") if self.problems else status,
            troubled=bool(wrong or self.problems),
            rate=meter.latest_rate if meter and self.state in _RATE_SHOWN else None,
            unit=meter.workload.unit if meter else "",
            checked=sum(meter.total.checked for meter in self._meters),
            wrong=wrong,
            core_c=sample.core_c,
            power_w=sample.power_w,
            sm_clock_mhz=sample.sm_clock_mhz,
            memory_clock_mhz=sample.memory_clock_mhz,
            event_bits=sample.event_bits,
            produced=sum(meter.total.produced for meter in self._meters),
            stopped=bool(self.problems),
        )

    def _overstays_its_stop(self) -> bool:
        return self._stop_timeout_s is not None and self._silent_s > self._stop_timeout_s

    def _take_message(self, message: Message | Exited) -> None:
        match message:
            case Accepted():
                self._enter(State.IDLE)
            case Skipped(reason):
                spec = self._plan.stages[len(self._meters)]
                if isinstance(spec, GemmSpec) and (spec.required or spec.precision is None):
                    self._close(Problem("not_run", reason))  # which no GPU may pass without
                else:
                    self.skip(len(self._meters), reason)
                    self._enter(State.IDLE)
            case Ready(workload):
                self._meters.append(StageMeter(workload))
                self._enter(State.READY)
            case Work():
                self._meters[-1].add_work(message, self._clock())
                if self._meters[-1].warm:
                    self._sampler.note_warm()
            case Done():
                self._meters[-1].end()
                self._enter(State.IDLE)
                if self._stop_timeout_s is not None:
                    self._close()
            case Refused(reason):
                self.refusal = f"GPU {self.identity.index}: {reason}"
                self._close(Problem("not_run", reason))
            case Failed(problem):
                self._close(problem)
            case Exited(detail):
                self._close(Problem("crash", detail))

    def _take_reading(self, reading: Reading) -> None:
        load_began_s, load_ended_s = self._load_span_s
        loaded = load_began_s <= reading.at_s and self._sampled_at_s <= load_ended_s
        self._sampled_at_s = reading.at_s
        self._telemetry.add(reading.sample, reading.at_s, loaded)
        if reading.xids is not None:
            self._telemetry.add_xids(reading.xids, reading.at_s)
        if self.state is State.LOADED:
            self._meters[-1].add_sample(reading.sample)

        core_c, shutdown_c = reading.sample.core_c, self.identity.shutdown_c
        too_hot = core_c and shutdown_c and core_c >= shutdown_c - _SHUTDOWN_MARGIN_C
        if too_hot and not self.problems:
            detail = (
                f"the load was stopped at {core_c:g} C; the card shuts down at {shutdown_c:g} C"
            )
            self._note(Problem("too_hot", detail))
            self.stop()

    def _enter(self, state: State) -> None:
        if self.state is State.LOADED:
            self._load_span_s = (self._load_span_s[0], self._clock())
        self.state, self._silent_s = state, 0.0
        self._sampler.watching_power = state is State.LOADED and not self._meters[-1].workload.unit

    def _note(self, problem: Problem) -> None:
        self.problems.append(replace(problem, gpu=self.identity.index))

    def _close(self, problem: Problem | None = None) -> None:
        if problem:
            copying = self.state in (State.PREPARING, State.LOADED)
            self._note(replace(problem, peer=self._peer if copying else None))
        self._enter(State.CLOSING)
        self._sampler.finish()

    def _end(self, still_sampling: bool) -> None:
        if still_sampling:
            self._note(Problem("hang", "NVML stopped answering for it"))
        elif self._sampler.problem:
            self._note(self._sampler.problem)
        if self.worker:
            self.worker.kill()
        self._enter(State.ENDED)
