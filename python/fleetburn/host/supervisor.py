"""Runs a plan on all of a host's GPUs at once, and makes the record."""

import contextlib
import signal
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from ..errors import UsageError
from ..hardware import HardwareError, Machine
from ..plan.model import Plan
from ..progress import Progress
from ..record import Record, record_of_problem
from .backends import open_machine, require_worker_packages
from .gpu_run import GpuRun, State
from .protocol import Assignment

_TICK_S = 0.05
_LONGEST_TICK_S = 1.0  # time in which we were suspended ourselves counts against no GPU
_SHOW_EVERY_S = 0.5
_SAVE_EVERY_S = 5.0
_EXIT_WAIT_S = 10.0


@dataclass(frozen=True)
class Controls:
    stop_wanted: Callable[[], bool] = lambda: False
    show: Callable[[Progress], None] = lambda _: None
    save: Callable[[Record], None] = lambda _: None  # gets the unfinished record now and then
    start_at: float = 0.0  # the Unix time before which no load starts


def run_plan(plan: Plan, host: str, controls: Controls) -> Record:
    """Raises UsageError, before any load, if the plan names a GPU that the host lacks."""
    try:
        with open_machine(plan.simulation, host) as machine:
            _check_indexes(plan, machine.facts.gpu_count)
            if machine.gpus:
                require_worker_packages(simulated=plan.simulation is not None)
            return _Supervisor(plan, host, machine, controls).run()
    except HardwareError as error:
        return record_of_problem(host, error.problem, plan)


@contextlib.contextmanager
def stop_on_signals() -> Iterator[Callable[[], bool]]:
    """Turns Ctrl-C, `kill` and a closed terminal into a wish to stop."""
    caught: list[int] = []
    numbers = [getattr(signal, name, None) for name in ("SIGINT", "SIGTERM", "SIGHUP")]
    previous = {
        number: signal.signal(number, lambda number, _: caught.append(number))
        for number in numbers
        if number
        and threading.current_thread() is threading.main_thread()
        # nohup asks for exactly this signal to be ignored
        and (number.name != "SIGHUP" or signal.getsignal(number) != signal.SIG_IGN)
    }
    try:
        yield lambda: bool(caught)
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def _check_indexes(plan: Plan, count: int) -> None:
    for index in (*(plan.gpus or ()), plan.flip_bit):
        if count and index is not None and index >= count:
            has = "only GPU 0" if count == 1 else f"GPUs 0 to {count - 1}"
            raise UsageError(f"there is no GPU {index}: this host has {has}")


class _Supervisor:
    def __init__(self, plan: Plan, host: str, machine: Machine, controls: Controls) -> None:
        self._plan, self._host, self._machine, self._controls = plan, host, machine, controls
        self._runs: list[GpuRun] = []
        self._wake = threading.Event()
        self._started_at, self._origin = time.time(), time.monotonic()
        self._load_started_at: float | None = None
        self._interrupted = False

    def run(self) -> Record:
        machine = self._machine
        try:
            for sensors in machine.gpus:
                if self._selected(sensors.identity.index):
                    assignment = Assignment(self._plan, self._host, sensors.identity, machine.board)
                    self._runs.append(
                        GpuRun(assignment, sensors, self._clock, machine.clock_speed, self._wake)
                    )
            self._supervise()
        finally:
            self._end_workers()
        self._controls.show(self._progress())
        return self._record("interrupted" if self._interrupted else "finished")

    def _supervise(self) -> None:
        ticked = time.monotonic()
        next_show = next_save = ticked
        while self._in(*set(State) - {State.ENDED}):
            self._wake.wait(_TICK_S)
            self._wake.clear()
            now = time.monotonic()
            for run in self._runs:
                run.tick(min(now - ticked, _LONGEST_TICK_S))
            ticked = now
            self._direct()
            if now >= next_show:
                next_show = now + _SHOW_EVERY_S
                self._controls.show(self._progress())
            if now >= next_save:
                next_save = now + _SAVE_EVERY_S
                self._controls.save(self._record("running"))

    def _direct(self) -> None:
        """Pass on a wish to stop, or start the next stage once every GPU is ready for it."""
        if self._interrupted or self._controls.stop_wanted():
            for run in self._in(State.PREPARING, State.READY, State.LOADED):
                self._interrupted = True
                run.stop()
        elif not self._in(State.PREPARING, State.LOADED) and self._until_start_s() == 0:
            for run in self._in(State.READY):
                self._load_started_at = self._load_started_at or time.time()
                run.go()

    def _end_workers(self) -> None:
        """Wait for them too, or a burn that follows at once would find the GPUs busy."""
        workers = [run.worker for run in self._runs if run.worker]
        for worker in workers:
            worker.kill()
        deadline = time.monotonic() + _EXIT_WAIT_S
        for worker in workers:
            worker.wait(deadline - time.monotonic())

    def _in(self, *states: State) -> list[GpuRun]:
        return [run for run in self._runs if run.state in states]

    def _selected(self, index: int | None) -> bool:
        return index is None or self._plan.gpus is None or index in self._plan.gpus

    def _clock(self) -> float:
        return (time.monotonic() - self._origin) * self._machine.clock_speed

    def _until_start_s(self) -> float:
        """By the monotonic clock, so that setting the time of day cannot delay a stage."""
        planned_s = self._controls.start_at - self._started_at
        return max(0.0, planned_s - (time.monotonic() - self._origin))

    def _progress(self) -> Progress:
        total_s = self._plan.duration_s
        live = self._in(State.PREPARING, State.READY, State.LOADED)
        done_s = min(total_s, max((run.loaded_s for run in self._runs), default=0.0))
        left_s = self._until_start_s() + (total_s - done_s) / self._machine.clock_speed
        return Progress(
            at=time.time(),
            phase=("burning" if self._load_started_at else "preparing") if live else "ended",
            done_s=done_s,
            total_s=total_s,
            real_seconds_left=left_s if live else 0.0,
            gpus=tuple(run.progress() for run in self._runs),
        )

    def _record(self, state: Literal["running", "finished", "interrupted"]) -> Record:
        return Record(
            host=self._host,
            state=state,
            simulated=self._plan.simulation is not None,
            plan=self._plan,
            facts=self._machine.facts,
            gpus=tuple(run.record() for run in self._runs),
            problems=(
                *(problem for problem in self._machine.problems if self._selected(problem.gpu)),
                *(problem for run in self._runs for problem in run.problems),
            ),
            started_at=self._started_at,
            load_started_at=self._load_started_at,
            ended_at=None if state == "running" else time.time(),
        )
