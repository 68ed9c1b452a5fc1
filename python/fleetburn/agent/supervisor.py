"""Runs a plan on all of a host's GPUs at once, and makes the record."""

import contextlib
import signal
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from ..backends.hardware import HardwareError, Machine
from ..backends.nvidia.host.core_shares import share_cores
from ..errors import UsageError
from ..model.earlier_probe import EarlierProbe
from ..model.limits import Limits
from ..model.plan import Plan
from ..model.progress import GpuProgress, Progress
from ..model.record import DIGEST_METHOD, Record, record_of_problem
from ..plan.fit import fit_to_host, gpu_part
from ..system.boot import this_boot
from ..system.cpus import CpuShare, allowed_cpus
from .backends import require_worker_packages
from .checkpointer import Checkpointer
from .fabric.invitation import Invitation
from .gpu_run import STOP_TIMEOUT_S, WAITING, WORKING, GpuRun, HostState, State
from .hang_budget import HangBudget
from .host_loads import HostLoads
from .probe_repeats import ProbeRepeats
from .sequencer import StageSequencer
from .telemetry.kernel_watch import KernelWatch, watch_kernel
from .telemetry.node_watch import NodeWatch
from .telemetry.port_watch import PortWatch
from .telemetry.sensor_client import open_machine
from .worker.protocol import Assignment

_TICK_S = 0.05
_BRIEF_TICK_S = 0.005  # for a check that only reads, and may run after every job
_LONGEST_TICK_S = 1.0  # time in which the supervisor was suspended counts against no GPU
LIVE = (*WORKING, *WAITING)


@dataclass(frozen=True)
class Controls:
    stop_wanted: Callable[[], bool] = lambda: False
    show: Callable[[Progress], None] = lambda _: None
    save: Callable[[Record], None] = lambda _: None  # gets the unfinished record, from the start
    start_at: float = 0.0  # the Unix time before which no load starts
    stop_timeout_s: float = STOP_TIMEOUT_S  # for a stopped worker to check its last results
    needs_packages: bool = True  # a check can do without those of a burn
    invitation: Invitation | None = None  # to a test of the fabric
    limits: Limits = field(default_factory=Limits)  # for that test's rounds, and probes' repeats
    baseline: Callable[[Collection[str]], Sequence[EarlierProbe]] = lambda _: ()  # given the UUIDs


def run_plan(plan: Plan, host: str, controls: Controls) -> Record:
    """Burn this host. Raises UsageError, before any load, if the plan asks for what it lacks."""
    begun = Record(host, "running", bool(plan.simulation), plan, None, (), (), boot=this_boot())
    with contextlib.suppress(OSError):  # the next save gets the same error, and reports it
        controls.save(begun)
    node = NodeWatch(plan, host)
    try:
        with open_machine(plan, host) as machine:
            for index in (*(plan.gpus or ()), plan.flip_bit):
                check_index(index, machine.facts.gpu_count)
            if machine.gpus and controls.needs_packages:
                require_worker_packages(simulated=plan.simulation is not None)
            with watch_kernel(plan, machine.state_file) as kernel, _scratch(plan) as scratch:
                kind = _supervisor_for(plan)
                return kind(plan, host, machine, kernel, node, controls).run(scratch)
    except HardwareError as error:
        node.finish(was_loaded=False)
        record = replace(record_of_problem(host, error.problem, plan), node=node.result())
        if plan.simulation:
            return record
        with watch_kernel(plan, None) as kernel:  # it often says why the driver does not work
            log = kernel.result()
        return replace(record, kernel_log=log, boot=begun.boot, saved_at=time.time())


def _supervisor_for(plan: Plan) -> type["Supervisor"]:
    if not plan.fabric:
        return Supervisor
    from .fabric.supervisor import FabricSupervisor  # a burn starts sooner without it

    return FabricSupervisor


def _scratch(plan: Plan) -> contextlib.AbstractContextManager[str | None]:
    """Make the applications' temporary folder here, since killed workers could not remove it."""
    if sys.platform == "linux" and any(stage.is_application for stage in plan.stages):
        with contextlib.suppress(OSError):  # each application then says that it has none
            return tempfile.TemporaryDirectory(prefix="fleetburn-", ignore_cleanup_errors=True)
    return contextlib.nullcontext()


@contextlib.contextmanager
def stop_on_signals() -> Iterator[Callable[[], bool]]:
    """Catch Ctrl-C, `kill` and a closed terminal. Yields a function that says if one came."""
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


def check_index(index: int | None, count: int) -> None:
    if count and index is not None and index >= count:
        has = "only GPU 0" if count == 1 else f"GPUs 0 to {count - 1}"
        raise UsageError(f"there is no GPU {index}: this host has {has}")


class Supervisor:
    def __init__(
        self,
        plan: Plan,
        host: str,
        machine: Machine,
        kernel: KernelWatch,
        node: NodeWatch,
        controls: Controls,
    ) -> None:
        self._plan, self._host, self._machine, self._controls = plan, host, machine, controls
        self._gpus = [gpu for gpu in machine.gpus if self._selected(gpu.identity.index)]
        capabilities = {gpu.identity.index: gpu.identity.capability for gpu in self._gpus}
        self._fitted = fit_to_host(plan, capabilities)
        self._runs: list[GpuRun] = []
        self._hang_budget = HangBudget(plan.hang_timeout_s, machine.problems)
        self._kernel, self._checkpointer = kernel, Checkpointer(controls.show, controls.save)
        self._host_state, self._boot = HostState(self._clock, machine.clock_speed), this_boot()
        self._loads = HostLoads(self._fitted, host, self._host_state, node)
        baseline = controls.baseline([gpu.identity.uuid for gpu in self._gpus])
        self._repeats = ProbeRepeats(baseline, controls.limits, self._clock)
        self._sequencer = StageSequencer(
            self._fitted, len(self._gpus), self._runs, self._loads, self._repeats
        )
        self._started_at, self._origin = time.time(), time.monotonic()
        self._load_started_at: float | None = None
        self._interrupted, self._node = False, node
        self._ports = PortWatch(plan, host, [gpu.identity for gpu in machine.gpus], self._clock)

    def run(self, scratch: str | None) -> Record:
        state_file, count = self._machine.state_file, len(self._gpus)
        shares = self._cpu_shares() if scratch and count else {}
        plan = gpu_part(self._fitted)
        try:
            for gpu in self._gpus:
                assignment = Assignment(plan, self._host, gpu.identity, state_file, count)
                cpus = shares.get(gpu.identity.index, CpuShare())
                assignment = replace(assignment, cpus=cpus, scratch=scratch)
                self._runs.append(GpuRun(assignment, gpu, self._host_state))
            # Save first, because merely starting CUDA can bring a sick host down.
            self._checkpointer.save_now(self._record("running"))
            self._supervise()
        finally:
            self._loads.stop()
            self._sequencer.end_workers()
            self._checkpointer.close(self._progress())
        self._ports.finish()
        self._node.finish(was_loaded=self._load_started_at is not None)
        self._kernel.finish(self._clock())
        return self._record("interrupted" if self._interrupted else "finished")

    def _cpu_shares(self) -> dict[int, CpuShare]:
        """Share the CPUs among all GPUs, selected or not, so that a retest gets the same share."""
        gpus = [gpu.identity for gpu in self._machine.gpus]
        shares = share_cores([gpu.pci_address for gpu in gpus], allowed_cpus())
        return {gpu.index: share for gpu, share in zip(gpus, shares, strict=True)}

    def _supervise(self) -> None:
        ticked, wake = time.monotonic(), self._host_state.wake
        while self._has_work():
            self._checkpointer.tick(self._progress, lambda: self._record("running"))
            now = time.monotonic()
            real_s, ticked = min(now - ticked, _LONGEST_TICK_S), now
            for run in self._runs:
                run.tick(real_s)
                if run.refusal and not self._load_started_at:
                    raise UsageError(run.refusal)
            self._hang_budget.tick(real_s, self._runs)
            self._ports.tick()
            self._advance()
            if not self._kernel.read_new(self._clock()):
                wake.wait(_BRIEF_TICK_S if self._plan.allow_busy else _TICK_S)
            wake.clear()

    def _has_work(self) -> bool:
        return bool(self._sequencer.runs_in(*LIVE, State.CLOSING)) or self._loads.is_running

    def _wants_stop(self) -> bool:
        return bool(self._interrupted or self._checkpointer.problem or self._controls.stop_wanted())

    def _advance(self) -> None:
        """Pass on a request to stop, or go on with the plan once every GPU is ready."""
        if self._wants_stop() or not self._sequencer.runs_in(*LIVE):
            self._loads.stop()
            for run in self._sequencer.runs_in(*LIVE):
                self._interrupted = True
                run.stop(self._controls.stop_timeout_s)
        elif not self._sequencer.all_ready:
            self._sequencer.advance()
        elif self._until_start_s() == 0 and self._node.has_first_reading:
            self._load_started_at = self._load_started_at or time.time()
            self._sequencer.go()

    def _selected(self, index: int | None) -> bool:
        return index is None or self._plan.gpus is None or index in self._plan.gpus

    def _clock(self) -> float:
        return (time.monotonic() - self._origin) * self._machine.clock_speed

    def _until_start_s(self) -> float:
        """Count down by the monotonic clock, so that setting the time cannot delay a stage."""
        planned_s = self._controls.start_at - self._started_at
        return max(0.0, planned_s - (time.monotonic() - self._origin))

    def _progress(self) -> Progress:
        total_s = self._plan.duration_s
        live = self._sequencer.runs_in(*LIVE)
        by_gpus_s = statistics.fmean([run.done_s for run in live or self._runs] or [0])
        done_s = min(total_s, by_gpus_s + self._loads.done_s)
        to_come_s = total_s - done_s + self._repeats.wait_s
        left_s = self._until_start_s() + to_come_s / self._machine.clock_speed
        return Progress(
            at=time.time(),
            phase=("burning" if self._load_started_at else "preparing") if live else "ended",
            done_s=done_s,
            total_s=total_s,
            real_seconds_left=left_s if live else 0.0,
            gpus=tuple(map(self._progress_of, self._runs)),
        )

    def _progress_of(self, run: GpuRun) -> GpuProgress:
        stage = self._loads.running_alone if run.state is State.IDLE else None
        return replace(run.progress(), status=f"idle in {stage}") if stage else run.progress()

    def _record(self, state: Literal["running", "finished", "interrupted"]) -> Record:
        return Record(
            host=self._host,
            state=state,
            simulated=self._plan.simulation is not None,
            plan=self._plan,
            facts=self._machine.facts,
            gpus=tuple(run.log.record() for run in self._runs),
            problems=(
                *(problem for problem in self._machine.problems if self._selected(problem.gpu)),
                *(problem for run in self._runs for problem in run.log.problems),
                *filter(None, [self._checkpointer.problem]),
            ),
            started_at=self._started_at,
            load_started_at=self._load_started_at,
            ended_at=None if state == "running" else time.time(),
            fitted_stages=self._fitted.stages,
            kernel_log=self._kernel.result(),
            boot=self._boot,
            saved_at=time.time(),
            planned_at=self._controls.start_at or None,
            ports=self._ports.result(),
            node=self._node.result(),
            loads=self._loads.results(),
            digest_method=DIGEST_METHOD,
        )
