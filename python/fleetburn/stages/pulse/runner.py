"""Runs bursts of checked matrix products, which step the power draw between idle and full.

Bursts begin on a grid of Unix time, so all GPUs of a host pulse together without communicating.
Each host's phase keeps it out of step with the others.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ...backends.device import Clock
from ..base import Go, Stopped, Work
from ..context import StageContext
from ..gemm.definition import GemmSpec
from ..gemm.runner import GemmFactory
from ..pacing import Pacer
from .definition import PulseSpec

_INNER = 8192  # a short product, so that a burst can be short
_LONGEST_TURN_S = 10  # at one frequency, unless two of its periods take longer
_LONGEST_IDLE_S = 0.25  # between heartbeats
_CLOCK_GRAIN_S = 1e-6  # the precision of Unix time as a float; a stage must not end early by it


@dataclass(frozen=True)
class Burst:
    at: float
    seconds: float


def next_burst(now: float, go: Go, frequencies_hz: Sequence[float], phase: float) -> Burst:
    """Return the first burst that begins at `now` or later. The frequencies take turns."""
    longest_s = max(_LONGEST_TURN_S, 2 / min(frequencies_hz))
    turn_s = min(go.duration_s / len(frequencies_hz), longest_s)
    turn = max(0, math.floor((now - go.at) / turn_s))
    while True:
        hertz = frequencies_hz[turn % len(frequencies_hz)]
        earliest = max(now, go.at + turn * turn_s)
        at = (math.ceil(earliest * hertz - phase) + phase) / hertz
        turn += 1
        # A stage too short for a single period still gets its burst.
        if at < go.at + turn * turn_s or turn * turn_s >= go.duration_s:
            return Burst(at, 0.5 / hertz)


class PulseFactory(GemmFactory):
    def __init__(self, spec: PulseSpec, context: StageContext) -> None:
        super().__init__(GemmSpec(spec.duration_s, memory=spec.memory), context, _INNER)
        self._pulse_spec = spec

    def stage(self, context: StageContext) -> "PulseStage":
        return PulseStage(self._pulse_spec, self, context)


class PulseStage:
    def __init__(self, spec: PulseSpec, products: GemmFactory, context: StageContext) -> None:
        self._context, self._frequencies_hz = context, spec.frequencies
        self.ring, self._warm_up = products.loaded_ring(context)
        self._pacer = Pacer()
        hertz = ", ".join(f"{each:g}" for each in self._frequencies_hz)
        settings = f"{products.precision.name} {products.ring_plan().shape} at {hertz} Hz"
        self.workload = context.workload(spec, settings, self.ring.engine.library)

    def run(self, go: Go, stopped: Stopped) -> Iterator[Work]:
        yield self._warm_up
        self._warm_up = Work()
        clock = self._context.device.clock(go.at)
        began = reported = clock.now()
        for work in self._pulses(go, clock, began + go.duration_s, stopped):
            # The idle half of a period is part of the load.
            now = clock.now()
            yield replace(work, seconds=now - reported, rated_s=0.0, amount=0.0)
            reported = now
        yield self.ring.drain()

    def _pulses(self, go: Go, clock: Clock, end: float, stopped: Stopped) -> Iterator[Work]:
        end += _CLOCK_GRAIN_S
        last_moment = math.inf  # no limit yet, so that there is always one burst
        while clock.now() < last_moment and not stopped():
            burst = next_burst(clock.now(), go, self._frequencies_hz, self._context.pulse_phase)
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
