"""Copies over a link and back. The GPU checks them, since one CPU core could not keep up."""

import random

from ..engines import Copy, Sweep
from ..numerics.patterns import random_pattern
from ..plan.model import LinkSpec
from .budget import MIB
from .setting import Setting
from .sweeps import Exposed, Step, SweepStage

COPY_BYTES = 128 * MIB


class LinkRecipe:
    def __init__(self, spec: LinkSpec, setting: Setting) -> None:
        self.spec, self.setting = spec, setting

    def memory_bytes(self) -> int:
        return 2 * COPY_BYTES

    def precompute(self) -> None:
        self.setting.device.warm(self.spec)

    def stage(self, setting: Setting) -> SweepStage:
        device, direction = setting.device, self.spec.direction
        outgoing, incoming = device.buffer(COPY_BYTES), device.buffer(COPY_BYTES)
        far_end = device.far_end(setting.peer, COPY_BYTES, 1 + (direction == "both"))
        far, source = far_end.buffers[0], random.Random(f"{setting.seed}/{setting.peer}")

        # Every cycle has new patterns, so a copy that never arrives is a mismatch.
        def one_way(_: int) -> list[Step]:
            pattern = random_pattern(source)
            return [
                Sweep("fill", outgoing, pattern),
                Exposed("operand", outgoing),
                Copy(((outgoing, far),), rated=direction != "to-gpu"),
                Copy(((far, incoming),), rated=direction == "to-gpu"),
                Exposed("result", incoming),
                Sweep("check", incoming, pattern),
            ]

        def both_ways(_: int) -> list[Step]:
            first, second = random_pattern(source), random_pattern(source)
            other_far = far_end.buffers[1]
            return [
                Sweep("fill", outgoing, first),
                Copy(((outgoing, far),)),
                Sweep("fill", outgoing, second),
                Exposed("operand", outgoing),
                Copy(((outgoing, other_far), (far, incoming)), rated=True),
                Exposed("result", incoming),
                Sweep("check", incoming, first),
                Copy(((other_far, incoming),)),
                Sweep("check", incoming, second),
            ]

        workload = setting.workload(self.spec, far_end.route, "GB/s")
        return SweepStage(workload, both_ways if direction == "both" else one_way, setting)
