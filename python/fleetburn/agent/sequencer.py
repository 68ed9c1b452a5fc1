"""Takes a host and its GPUs through the plan's stages together."""

import itertools
import time
from collections import deque
from collections.abc import Sequence

from ..model.limits import Limits
from ..model.plan import Plan
from ..model.record import Problem
from ..plan.fit import gpu_part
from ..stages.base import Go
from .collective.session import Setbacks
from .gpu_run import WORKING, GpuRun, State
from .host_loads import HostLoads
from .probe_repeats import ProbeRepeats, repeat_s
from .remeasure import SHORTEST_REPEAT_S, RemeasurePolicy

_EXIT_WAIT_S, _SICK_EXIT_WAIT_S = 10.0, 1.0


class StageSequencer:
    def __init__(
        self,
        plan: Plan,
        gpu_count: int,
        runs: Sequence[GpuRun],
        host_loads: HostLoads,
        probe_repeats: ProbeRepeats | None = None,
    ) -> None:
        self._position = -1  # in `_stages`, which are those of the GPUs
        self._stages, self._gpu_count, self._runs = gpu_part(plan).stages, gpu_count, runs
        self._coming, self._host_loads = deque(plan.stages), host_loads
        self._is_hosts_turn = False
        self._just_loaded, self._repeats = False, 0  # of the present stage
        self._probe_repeats = probe_repeats or ProbeRepeats((), Limits(), time.monotonic)
        self._remeasure, self._setbacks = RemeasurePolicy(), Setbacks()
        # One worker runs each group of consecutive stages. They are keyed by their first position.
        by_worker = itertools.groupby(range(len(self._stages)), self._kind_of_worker)
        groups = [tuple(positions) for _, positions in by_worker]
        self._worker_groups = {group[0]: group for group in groups} or {0: ()}  # a check has none

    def runs_in(self, *states: State) -> list[GpuRun]:
        return [run for run in self._runs if run.state in states]

    @property
    def all_ready(self) -> bool:
        is_any_ready = self._is_hosts_turn or bool(self.runs_in(State.READY))
        return is_any_ready and not self.runs_in(*WORKING)

    def go(self) -> None:
        if self._is_hosts_turn:
            self._is_hosts_turn = False
            self._host_loads.start(self._coming.popleft(), self._gpu_count)
            return
        if self._probe_repeats.wait_s:
            return
        spec = self._stages[self._position]
        if not self._repeats:
            self._host_loads.start(spec, self._gpu_count)
            duration_s = spec.duration_s
        elif spec.has_noisy_measures:
            duration_s = repeat_s(spec)
        else:
            duration_s = max(spec.duration_s, SHORTEST_REPEAT_S)
        shares = spec.turns(self._gpu_count)
        go = Go(duration_s / shares, time.time())
        self._just_loaded = True
        for run in self.runs_in(State.READY)[: 1 if shares > 1 else None]:
            run.go(go)

    def advance(self) -> None:
        """Once every GPU has finished a stage, repeat it or begin the next."""
        while not self.runs_in(State.READY, *WORKING):
            idle = self.runs_in(State.IDLE)
            if not idle or self._host_loads.is_running:
                return
            if self._just_loaded:
                self._consider_repeat(idle)
            elif (group := self._worker_groups.pop(self._position + 1, None)) is not None:
                self._start_workers(group, idle)
            elif self._coming and self._coming[0].scope == "host":
                self._is_hosts_turn = True
                return
            else:
                self._repeats = 0
                self._begin_next(idle)

    def _consider_repeat(self, live: list[GpuRun]) -> None:
        """Decide only right after a load: later, the workers that prepared it may be gone."""
        self._just_loaded = False
        results = [result for run in live if (result := run.latest_result())]
        spec, again = self._stages[self._position], []
        if spec.has_noisy_measures:
            gpus = self._probe_repeats.schedule(spec, results, self._repeats, self._gpu_count)
            again = [run for run in live if run.identity.index in gpus]
        elif self._remeasure.wants_repeat(results) and not self._repeats:
            again = live  # all of them, so that they share power and cooling as before
        self._repeats += bool(again)
        for run in again:
            run.repeat()

    def end_workers(self) -> None:
        """Kill the workers and wait for their end, or the next ones would find the GPUs full."""
        workers = [(run, run.worker) for run in self._runs if run.worker]
        for _, worker in workers:
            worker.kill()
        began = time.monotonic()
        for run, worker in workers:
            wait_s = _SICK_EXIT_WAIT_S if run.log.problems else _EXIT_WAIT_S
            if not worker.wait(began + wait_s - time.monotonic()) and not run.log.problems:
                detail = f"its worker was still running {wait_s:g} s after it was killed"
                run.add_problem(Problem("lingering", detail))
            run.worker = None  # one that cannot be killed is waited for only once

    def _start_workers(self, group: tuple[int, ...], live: list[GpuRun]) -> None:
        self.end_workers()
        if any(map(self._has_ranks, group)):
            gpus = tuple(run.identity for run in self._runs)
            session = live[0].new_session(group, gpus, self._setbacks)
            for run in live:
                run.join(session)
            session.start()
            return
        sees_peers = any(map(self._copies_to_peers, group))
        for run in live:
            others = tuple(other.identity for other in live if other is not run)
            run.start_worker(group, others if sees_peers else ())

    def _begin_next(self, live: list[GpuRun]) -> None:
        self._position += 1
        if self._position == len(self._stages):
            for run in live:
                run.close()
            return
        self._coming.popleft()
        for run in live:
            peer = self._peer_of(run)
            if peer is None or peer in live:
                run.prepare(self._position, peer.identity.index if peer else None)
            else:
                run.skip(self._position, f"GPU {peer.identity.index} has left the run")

    def _kind_of_worker(self, position: int) -> tuple[bool, ...]:
        """Return what a stage needs of its worker, which is replaced when that changes.

        A worker sees other GPUs only while it copies to them, so that a sick one cannot crash it.
        An application needs the memory that a worker holds for the other stages, and so do ranks.
        """
        spec, has_ranks = self._stages[position], self._has_ranks(position)
        return self._copies_to_peers(position), spec.is_application, spec.starts_program, has_ranks

    def _has_ranks(self, position: int) -> bool:
        return self._stages[position].has_ranks(self._gpu_count)

    def _copies_to_peers(self, position: int) -> bool:
        return self._stages[position].peer_hop is not None and self._gpu_count > 1

    def _peer_of(self, run: GpuRun) -> GpuRun | None:
        hop = self._stages[self._position].peer_hop
        if hop is None or self._gpu_count < 2:
            return None
        return self._runs[(self._runs.index(run) + hop) % self._gpu_count]
