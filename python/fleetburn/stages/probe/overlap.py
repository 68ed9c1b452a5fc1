"""Measures whether copies, kernels and the CPU's own work run at the same time."""

import random

from ...backends.device import Sweep
from ...numerics.patterns import random_pattern
from ..base import Work
from ..budget import MIB
from ..context import StageContext, StageFactory
from ..sweeps import InjectionPoint, Sweeper
from .definition import ProbeSpec
from .engine import Part
from .rounds import ProbeResult, ProbeStage, Quantity, Round
from .sums import Counters, driver_engine

_COPY_BYTES = 128 * MIB


class OverlapFactory(StageFactory[ProbeSpec]):
    def memory_bytes(self) -> int:
        return super().memory_bytes() + 2 * _COPY_BYTES

    def stage(self, context: StageContext) -> ProbeStage:
        device, source = context.device, random.Random(context.seed)
        engine, sweeper = driver_engine(context), Sweeper(context)
        counters = Counters(engine, context)
        outgoing, incoming = device.buffer(_COPY_BYTES), device.buffer(_COPY_BYTES)
        with device.cores.on("near"):
            host = device.host_buffer(_COPY_BYTES, pinned=True)
        out, back = (outgoing, host), (host, incoming)

        def round_trip(
            before: tuple[Part, ...], after: tuple[Part, ...]
        ) -> tuple[Work, float, float]:
            """Copy new data out and back, so that a copy that fails beside other work shows."""
            pattern = random_pattern(source)
            sweeper.do(Sweep("fill", outgoing, pattern), InjectionPoint("operand", outgoing))
            out_s, back_s = (engine.seconds_together(*before, way, *after) for way in (out, back))
            checks = sweeper.do(
                InjectionPoint("result", incoming), Sweep("check", incoming, pattern)
            )
            return checks, out_s, back_s

        def one_round() -> Round:
            kernel_s, cpu_s = engine.seconds_together("kernel"), engine.seconds_together("cpu")
            both_s = engine.seconds_together("kernel", "cpu")
            values = _hidden("kernel-beside-cpu", kernel_s, cpu_s, both_s)
            yield ProbeResult(counters.check(), values)
            checks, out_s, back_s = round_trip((), ())
            yield ProbeResult(checks)
            for name, other_s, (checks, with_out_s, with_back_s) in (
                ("kernel", kernel_s, round_trip(("kernel",), ())),
                ("cpu", cpu_s, round_trip((), ("cpu",))),
            ):
                values = _hidden(f"from-gpu-beside-{name}", out_s, other_s, with_out_s)
                values |= _hidden(f"to-gpu-beside-{name}", back_s, other_s, with_back_s)
                yield ProbeResult(checks + counters.check(), values)

        workload = context.workload(self.spec, device.cores.description)
        return ProbeStage(workload, one_round, device)


def _hidden(name: str, first_s: float, second_s: float, both_s: float) -> dict[Quantity, float]:
    """Return the share of the shorter task that is hidden behind the longer one."""
    share = (first_s + second_s - both_s) / min(first_s, second_s)
    return {Quantity(name, "overlap", "%"): 100 * min(1.0, max(0.0, share))}
