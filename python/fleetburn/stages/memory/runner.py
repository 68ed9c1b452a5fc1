"""Runs the moving-inversions test over the GPU's memory, with address, solid and random data."""

import random
from typing import get_args

from ...backends.device import Sweep
from ...model.memory_amount import Access
from ...numerics.patterns import address_pattern, random_pattern, solid_pattern
from ..budget import MIB, memory_budget, too_little_memory
from ..context import StageContext, StageFactory
from ..sweeps import InjectionPoint, Step, SweepStage
from .definition import MemorySpec

_GRAIN_BYTES = 2 * MIB
_MIN_BYTES = 16 * MIB
_MAX_BYTES = 2**39 - _GRAIN_BYTES  # the kernel counts 128-byte lines in 32 bits
_BEYOND_CACHES_BYTES = 4096 * MIB


class MemoryFactory(StageFactory[MemorySpec]):
    def memory_bytes(self) -> int:
        amount, device = self.spec.memory, self.context.device
        budget = memory_budget(amount, device)
        if budget < _MIN_BYTES:
            raise too_little_memory("the memory stage", _MIN_BYTES, amount, device)
        return min(budget - budget % _GRAIN_BYTES, _MAX_BYTES)

    def stage(self, context: StageContext) -> SweepStage:
        size, access = self.memory_bytes(), self.spec.access
        memory, source = context.device.buffer(size), random.Random(context.seed)

        def cycle(number: int) -> list[Step]:
            # Each access order starts with a different pattern, so even a short run has all three.
            lap, kind = divmod(number + get_args(Access).index(access), 3)
            patterns = random_pattern(source), address_pattern(memory.address), solid_pattern(lap)
            pattern, complement = patterns[kind], patterns[kind].complement()
            return [
                Sweep("fill", memory, pattern),
                InjectionPoint("result", memory),
                Sweep("check", memory, pattern, access, rated=True),
                Sweep("invert", memory, pattern, access),
                Sweep("check", memory, complement, access, rated=True),
                Sweep("invert", memory, complement, access, descending=True),
                Sweep("check", memory, pattern, access, rated=True),
            ]

        amount, standard = str(self.spec.memory), size >= _BEYOND_CACHES_BYTES
        workload = context.workload(self.spec, amount, covered_bytes=size, standard=standard)
        return SweepStage(workload, cycle, context)


Factory = MemoryFactory
