import numpy as np

from fleetburn.numerics.comparison import compare
from fleetburn.stages.base import Work
from fleetburn.stages.context import FaultTarget, StageFactory


class Factory(StageFactory):
    def stage(self, context):
        return EchoStage(self.spec, context)


class EchoStage:
    def __init__(self, spec, context):
        self.workload = context.workload(spec, f"{spec.kib} KiB")
        self._spec, self._context, self._size = spec, context, 1024 * spec.kib
        self._engine, self._buffer = context.engines(__package__), context.device.buffer(self._size)
        self._random, self._count = np.random.default_rng(context.seed), 0

    def run(self, go, stopped):
        done_s = 0
        while done_s < go.duration_s and not stopped():
            work = self._echo()
            done_s += work.seconds
            yield work

    def _echo(self):
        device, words = self._context.device, self._size // 4
        self._count += 1
        sent = np.arange(words, dtype="u4") + self._count
        if self._spec.data == "random":
            sent = self._random.integers(0, 2**32, words, "u4")
        self._buffer.write(0, sent)
        timing = self._engine.time_transfer(device, words / 1e6)
        if self._context.injector:
            self._context.injector.result(FaultTarget(self._buffer, 0, self._size, 4))
        found = self._engine.read_back(device, self._buffer, self._size)
        work = Work(timing.seconds, timing.rated_s, words / 1e6, produced=1, checked=1)
        if (found == sent).all():
            return work
        mismatch = compare(sent[None], found[None], self._count, self._spec.data, 0, 0)
        return work + Work(wrong=1, mismatches=(mismatch,))
