"""Copies data over a link and back. The GPU checks it, since one CPU core could not keep up."""

import random

from ...backends.device import Copy, Sweep
from ...numerics.patterns import random_pattern
from ..budget import MIB
from ..context import StageContext, StageFactory
from ..sweeps import InjectionPoint, Step, SweepStage
from .definition import LinkSpec

COPY_BYTES = 128 * MIB


class LinkFactory(StageFactory[LinkSpec]):
    def memory_bytes(self) -> int:
        return 2 * COPY_BYTES

    def stage(self, context: StageContext) -> SweepStage:
        device, direction = context.device, self.spec.direction
        outgoing, incoming = device.buffer(COPY_BYTES), device.buffer(COPY_BYTES)
        far_end = device.far_end(context.peer, COPY_BYTES, 2 if direction == "both" else 1)
        far, source = far_end.buffers[0], random.Random(f"{context.seed}/{context.peer}")

        # Every cycle has new patterns, so a copy that never arrives is a mismatch.
        def one_way(_: int) -> list[Step]:
            pattern = random_pattern(source)
            return [
                Sweep("fill", outgoing, pattern),
                InjectionPoint("operand", outgoing),
                Copy(((outgoing, far),), rated=direction != "to-gpu"),
                Copy(((far, incoming),), rated=direction == "to-gpu"),
                InjectionPoint("result", incoming),
                Sweep("check", incoming, pattern),
            ]

        def both_ways(_: int) -> list[Step]:
            first, second = random_pattern(source), random_pattern(source)
            other_far = far_end.buffers[1]
            return [
                Sweep("fill", outgoing, first),
                Copy(((outgoing, far),)),
                Sweep("fill", outgoing, second),
                InjectionPoint("operand", outgoing),
                Copy(((outgoing, other_far), (far, incoming)), rated=True),
                InjectionPoint("result", incoming),
                Sweep("check", incoming, first),
                Copy(((other_far, incoming),)),
                Sweep("check", incoming, second),
            ]

        workload = context.workload(self.spec, far_end.route)
        return SweepStage(workload, both_ways if direction == "both" else one_way, context)


Factory = LinkFactory
