"""Moving inversions over the GPU's memory, with address, solid and random patterns."""

import random
from typing import get_args

from ...backends.device import Sweep
from ...model.memory_amount import Access
from ...numerics.patterns import address_pattern, random_pattern, solid_pattern
from ..budget import MIB, memory_budget, too_little
from ..context import StageContext, StageFactory
from ..sweeps import Exposed, Step, SweepStage
from .definition import MemorySpec

_GRAIN_BYTES = 2 * MIB
_LEAST_BYTES = 16 * MIB
_MOST_BYTES = 2**39 - _GRAIN_BYTES  # the kernel counts 128-byte lines in 32 bits
_BEYOND_CACHES_BYTES = 4096 * MIB


class MemoryFactory(StageFactory[MemorySpec]):
    def memory_bytes(self) -> int:
        budget = memory_budget(self.spec.memory, self.context.device)
        if budget < _LEAST_BYTES:
            raise too_little(
                "the memory stage", _LEAST_BYTES, self.spec.memory, self.context.device
            )
        return min(budget - budget % _GRAIN_BYTES, _MOST_BYTES)

    def stage(self, context: StageContext) -> SweepStage:
        size, access = self.memory_bytes(), self.spec.access
        memory, source = context.device.buffer(size), random.Random(context.seed)

        def cycle(number: int) -> list[Step]:
            # Each order begins with another pattern, so that the shortest run has all three.
            lap, kind = divmod(number + get_args(Access).index(access), 3)
            patterns = random_pattern(source), address_pattern(memory.address), solid_pattern(lap)
            pattern, complement = patterns[kind], patterns[kind].complement()
            return [
                Sweep("fill", memory, pattern),
                Exposed("result", memory),
                Sweep("check", memory, pattern, access, rated=True),
                Sweep("invert", memory, pattern, access),
                Sweep("check", memory, complement, access, rated=True),
                Sweep("invert", memory, complement, access, descending=True),
                Sweep("check", memory, pattern, access, rated=True),
            ]

        workload = context.workload(
            self.spec,
            str(self.spec.memory),
            covered_bytes=size,
            standard=size >= _BEYOND_CACHES_BYTES,
        )
        return SweepStage(workload, cycle, context)


Factory = MemoryFactory
