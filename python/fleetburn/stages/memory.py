"""Moving inversions over the GPU's memory, with address, solid and random patterns."""

import random
from typing import get_args

from ..engines import Sweep
from ..numerics.patterns import address_pattern, random_pattern, solid_pattern
from ..plan.model import Access, MemorySpec
from .budget import MIB, memory_budget, too_little
from .setting import Setting
from .sweeps import Exposed, Step, SweepStage

_GRAIN_BYTES = 2 * MIB
_LEAST_BYTES = 16 * MIB
_MOST_BYTES = 2**39 - _GRAIN_BYTES  # the kernel counts 128-byte lines in 32 bits
_BEYOND_CACHES_BYTES = 4096 * MIB


class MemoryRecipe:
    def __init__(self, spec: MemorySpec, setting: Setting) -> None:
        self.spec, self.setting = spec, setting

    def memory_bytes(self) -> int:
        budget = memory_budget(self.spec.memory, self.setting.device)
        if budget < _LEAST_BYTES:
            raise too_little(
                "the memory stage", _LEAST_BYTES, self.spec.memory, self.setting.device
            )
        return min(budget - budget % _GRAIN_BYTES, _MOST_BYTES)

    def precompute(self) -> None:
        self.setting.device.warm(self.spec)

    def stage(self, setting: Setting) -> SweepStage:
        size, access = self.memory_bytes(), self.spec.access
        memory, source = setting.device.buffer(size), random.Random(setting.seed)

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

        workload = setting.workload(
            self.spec,
            str(self.spec.memory),
            "GB/s",
            covered_bytes=size,
            standard=size >= _BEYOND_CACHES_BYTES,
        )
        return SweepStage(workload, cycle, setting)
