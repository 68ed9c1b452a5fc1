"""Takes a host's GPUs through the plan's stages together."""

import itertools
import time
from collections.abc import Sequence

from ..model.plan import Plan
from ..model.record import Problem
from ..stages.base import Go
from .gpu_run import WORKING, GpuRun, State
from .remeasure import SHORTEST_REPEAT_S, RemeasurePolicy

_EXIT_WAIT_S, _SICK_EXIT_WAIT_S = 10.0, 1.0


class StageSequencer:
    def __init__(self, plan: Plan, gpu_count: int, runs: Sequence[GpuRun]) -> None:
        self._position = -1
        self._stages, self._gpu_count, self._runs = plan.stages, gpu_count, runs
        self._repeating = False
        self._remeasure = RemeasurePolicy()
        groups = itertools.groupby(range(len(plan.stages)), self._kind_of_worker)
        self._shifts = {shift[0]: shift for shift in (tuple(group) for _, group in groups)}
        self._shifts.setdefault(0, ())  # a check has no stages, and only starts CUDA

    def having(self, *states: State) -> list[GpuRun]:
        return [run for run in self._runs if run.state in states]

    @property
    def all_ready(self) -> bool:
        return bool(self.having(State.READY)) and not self.having(*WORKING)

    def go(self) -> None:
        spec = self._stages[self._position]
        shares = spec.turns(self._gpu_count)
        duration_s = max(spec.duration_s, SHORTEST_REPEAT_S if self._repeating else 0)
        go = Go(duration_s / shares, time.time())
        for run in self.having(State.READY)[: 1 if shares > 1 else None]:
            run.go(go)

    def advance(self) -> None:
        """Once every GPU is through with a stage, repeat it or begin the next."""
        while not self.having(State.READY, *WORKING):
            idle = self.having(State.IDLE)
            if not idle:
                return
            outcomes = [outcome for run in idle if (outcome := run.outcome())]
            if self._remeasure.wanted(outcomes) and not self._repeating:
                self._repeating = True
                for run in idle:  # all of them, so that they share power and cooling as before
                    run.repeat()
            elif (shift := self._shifts.pop(self._position + 1, None)) is not None:
                self._start_workers(shift, idle)
            else:
                self._repeating = False
                self._begin_next(idle)

    def end_workers(self) -> None:
        """Wait for them too, or whatever follows at once would find the GPUs full."""
        workers = [(run, run.worker) for run in self._runs if run.worker]
        for _, worker in workers:
            worker.kill()
        began = time.monotonic()
        for run, worker in workers:
            wait_s = _SICK_EXIT_WAIT_S if run.log.problems else _EXIT_WAIT_S
            if not worker.wait(began + wait_s - time.monotonic()) and not run.log.problems:
                run.note(Problem("lingering", f"its worker outlived its killing by {wait_s:g} s"))
            run.worker = None  # one that cannot be killed is waited for only once

    def _start_workers(self, shift: tuple[int, ...], live: list[GpuRun]) -> None:
        self.end_workers()
        sees_peers = any(map(self._copies_to_peers, shift))
        for run in live:
            others = tuple(other.identity for other in live if other is not run)
            run.start_worker(shift, others if sees_peers else ())

    def _begin_next(self, live: list[GpuRun]) -> None:
        self._position += 1
        if self._position == len(self._stages):
            for run in live:
                run.close()
            return
        for run in live:
            peer = self._peer_of(run)
            if peer is None or peer in live:
                run.prepare(self._position, peer.identity.index if peer else None)
            else:
                run.skip(self._position, f"GPU {peer.identity.index} has left the run")

    def _kind_of_worker(self, position: int) -> tuple[bool, ...]:
        """One sees other GPUs only while it copies to them, lest a sick one take it along.

        An application needs the memory that a worker holds for the other stages.
        """
        spec = self._stages[position]
        return self._copies_to_peers(position), spec.is_application, spec.starts_program

    def _copies_to_peers(self, position: int) -> bool:
        return self._stages[position].peer_hop is not None and self._gpu_count > 1

    def _peer_of(self, run: GpuRun) -> GpuRun | None:
        hop = self._stages[self._position].peer_hop
        if hop is None or self._gpu_count < 2:
            return None
        return self._runs[(self._runs.index(run) + hop) % self._gpu_count]
