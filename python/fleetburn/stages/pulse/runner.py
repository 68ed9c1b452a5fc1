"""Bursts of checked products, which step the power draw between idle and full.

Bursts begin on a grid of Unix time. All GPUs of a host therefore pulse in step without a word
between them, and a host's phase sets it apart from the others.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...backends.device import Clock
from ...model.record import Mismatch
from ..base import Go, Stage, Stopped, Work
from ..context import PlantedFault, StageContext, StageFactory
from ..gemm.definition import GemmSpec
from ..gemm.runner import GemmFactory
from ..pacing import Pacer
from .definition import PulseSpec

_INNER = 8192  # a short product, so that a burst can be short
_LONGEST_SPELL_S = 10  # at one frequency, unless two of its periods are longer
_LONGEST_IDLE_S = 0.25  # between signs of life
_CLOCK_GRAIN_S = 1e-6  # of Unix time as a float; a stage must not end that much too early


@dataclass(frozen=True)
class Burst:
    at: float
    seconds: float


def next_burst(now: float, go: Go, frequencies_hz: Sequence[float], phase: float) -> Burst:
    """The first that begins at `now` or later. The frequencies take turns."""
    longest_s = max(_LONGEST_SPELL_S, 2 / min(frequencies_hz))
    spell_s = min(go.duration_s / len(frequencies_hz), longest_s)
    spell = max(0, math.floor((now - go.at) / spell_s))
    while True:
        hertz = frequencies_hz[spell % len(frequencies_hz)]
        earliest = max(now, go.at + spell * spell_s)
        at = (math.ceil(earliest * hertz - phase) + phase) / hertz
        spell += 1
        # A stage too short for a single period still gets its burst.
        if at < go.at + spell * spell_s or spell * spell_s >= go.duration_s:
            return Burst(at, 0.5 / hertz)


class PulseFactory(StageFactory[PulseSpec]):
    def __init__(self, spec: PulseSpec, context: StageContext) -> None:
        super().__init__(spec, context)
        self.products = GemmFactory(GemmSpec(spec.duration_s, memory=spec.memory), context, _INNER)

    def memory_bytes(self) -> int:
        return self.products.memory_bytes()

    def precompute(self) -> None:
        self.products.precompute()

    def stage(self, context: StageContext) -> "PulseStage":
        return PulseStage(self, context)

    def explains_operand_fault(
        self, stage: Stage, planted: PlantedFault, mismatch: Mismatch
    ) -> bool:
        return self.products.explains_operand_fault(stage, planted, mismatch)


class PulseStage:
    def __init__(self, factory: PulseFactory, context: StageContext) -> None:
        self._setting, self._frequencies_hz = context, factory.spec.frequencies
        self.ring, self._trials = factory.products.loaded_ring(context)
        self._pacer = Pacer()
        hertz = ", ".join(f"{each:g}" for each in self._frequencies_hz)
        settings = f"{factory.products.precision.name} {factory.products.ring_plan().shape}"
        self.workload = context.workload(
            factory.spec, f"{settings} at {hertz} Hz", self.ring.engine.library
        )

    def run(self, go: Go, stopped: Stopped) -> Iterator[Work]:
        yield self._trials
        self._trials = Work()
        clock = self._setting.device.clock(go.at)
        began = reported = clock.now()
        for work in self._pulses(go, clock, began + go.duration_s, stopped):
            # The idle half of a period is part of the load.
            now = clock.now()
            yield replace(work, seconds=now - reported, rated_s=0.0, amount=0.0)
            reported = now
        yield self.ring.drain()

    def _pulses(self, go: Go, clock: Clock, end: float, stopped: Stopped) -> Iterator[Work]:
        end += _CLOCK_GRAIN_S
        last_moment = math.inf  # the end must wait for the first burst
        while clock.now() < last_moment and not stopped():
            burst = next_burst(clock.now(), go, self._frequencies_hz, self._setting.pulse_phase)
            until = min(burst.at, last_moment)
            while until - clock.now() > _LONGEST_IDLE_S and not stopped():
                clock.idle_until(clock.now() + _LONGEST_IDLE_S)
                yield Work()
            if not stopped():
                clock.idle_until(until)
                yield from self._pacer.run(
                    self.ring, min(burst.seconds, last_moment - until), stopped
                )
            last_moment = end
        yield Work()


Factory = PulseFactory
