"""Runs cycles of fills, copies and checks. Each stage that uses it defines its own cycle."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ..backends.device import Buffer, Copy, Sweep, SweepTally
from ..model.record import Mismatch, Workload, WrongElement
from ..numerics.comparison import hexadecimal, set_bits
from ..numerics.patterns import WORD_BYTES
from .base import MAX_EXAMINED, Go, Stopped, Work
from .context import FaultTarget, StageContext
from .pacing import Pacer

_MAX_SWEEPS_PER_CYCLE = 8


@dataclass(frozen=True)
class InjectionPoint:
    """Marks a point in a cycle at which a fault may be injected into a buffer."""

    role: Literal["operand", "result"]
    buffer: Buffer


Step = Sweep | Copy | InjectionPoint


class SweepStage:
    def __init__(
        self, workload: Workload, cycle: Callable[[int], Sequence[Step]], context: StageContext
    ) -> None:
        self.workload, self._cycle, self._sweeper = workload, cycle, Sweeper(context)
        self.engine = self._sweeper.engine
        self.max_units = self.engine.max_sweeps // _MAX_SWEEPS_PER_CYCLE
        self._cycles = 0
        self._pacer = Pacer()

    def run(self, go: Go, stopped: Stopped) -> Iterator[Work]:
        return self._pacer.run(self, go.duration_s, stopped)

    def submit(self, units: int) -> None:
        self._sweeper.submit([step for n in range(units) for step in self._cycle(self._cycles + n)])
        self._cycles += units

    def collect(self) -> Work:
        return self._sweeper.collect()


class Sweeper:
    """Runs steps on the GPU, and turns the tallies of its sweeps into checked work."""

    def __init__(self, context: StageContext) -> None:
        self.engine, self._injector = context.device.patterns(), context.injector
        self._queued: deque[list[Sweep | Copy] | Work] = deque()
        self._checked = self._examined = 0

    def do(self, *steps: Step) -> Work:
        self.submit(steps)
        return self.collect()

    def submit(self, steps: Sequence[Step]) -> None:
        if self._injector:
            self._queued.append(sum(map(self._do_now, steps), Work()))
        else:
            batch = [step for step in steps if not isinstance(step, InjectionPoint)]
            self.engine.submit(batch)
            self._queued.append(batch)

    def collect(self) -> Work:
        batch = self._queued.popleft()
        return batch if isinstance(batch, Work) else self._verify(batch)

    def _do_now(self, step: Step) -> Work:
        """Run one step and wait for it, since the GPU must be idle while a fault is injected."""
        if isinstance(step, InjectionPoint):
            inject = getattr(self._injector, step.role)
            inject(FaultTarget(step.buffer, 0, step.buffer.size, WORD_BYTES))
            return Work()
        self.engine.submit([step])
        return self._verify([step])

    def _verify(self, batch: list[Sweep | Copy]) -> Work:
        timing, tallies = self.engine.collect()
        sweeps = [step for step in batch if isinstance(step, Sweep)]
        checked, wrong, mismatches = 0, 0, []
        for sweep, tally in zip(sweeps, tallies, strict=True):
            if sweep.action == "fill":
                continue  # a later sweep checks it
            checked += 1
            if tally.wrong or tally.visited * WORD_BYTES != sweep.buffer.size:
                wrong += 1
                self._examined += 1
                if self._examined <= MAX_EXAMINED:
                    mismatches.append(_mismatch(self._checked + checked - 1, sweep, tally))
        self._checked += checked
        return Work(
            timing.seconds,
            timing.rated_s,
            amount=sum(step.size for step in batch if step.rated) / 1e9,
            produced=checked,
            checked=checked,
            wrong=wrong,
            mismatches=tuple(mismatches),
        )


def _mismatch(number: int, sweep: Sweep, tally: SweepTally) -> Mismatch:
    def element(place: int, bits: int) -> WrongElement:
        expected, offset = int(sweep.pattern.words(np.array([place]))[0]), place * WORD_BYTES
        words = hexadecimal(expected, WORD_BYTES), hexadecimal(expected ^ bits, WORD_BYTES)
        return WrongElement(None, None, offset, *words, sweep.buffer.address + offset)

    return Mismatch(
        result=number,
        operands=sweep.pattern.name,
        elements=tally.wrong,
        nans=0,
        bits=set_bits(tally.bits),
        examples=tuple(element(*example) for example in sorted(tally.examples)),
        first_offset=tally.first * WORD_BYTES if tally.wrong else None,
        last_offset=tally.last * WORD_BYTES if tally.wrong else None,
    )
