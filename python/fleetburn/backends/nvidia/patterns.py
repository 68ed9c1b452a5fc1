"""Sweeps and copies memory on a real GPU."""

from collections import deque
from collections.abc import Sequence

import numpy as np

from ...numerics import Array
from ..device import Copy, Sweep, SweepTally, Timing
from .buffers import start_copy
from .compiler import load_kernel
from .streams import ResultWords, new_event, new_stream, seconds_between

# These must match kernels/sweep.cu.
_THREADS = 256
_BLOCK_BYTES = _THREADS * 4 * 16
_LINE_BYTES = 128
_FAULT_WORDS, _COUNTER_WORDS = 13, 16 * 32
_TALLY_WORDS = _FAULT_WORDS + _COUNTER_WORDS
_ACCESSES = ("sequential", "strided", "random")
_ACTIONS = ("fill", "check", "invert")

_MAX_SWEEPS = 256


class _SweepBatch:
    def __init__(self) -> None:
        self.started, self.ended = new_event(), new_event()
        self.rated = [(new_event(), new_event()) for _ in range(_MAX_SWEEPS // 2)]
        self.rated_count = 0
        self.tallies = ResultWords(_MAX_SWEEPS * _TALLY_WORDS)


class CudaPatterns:
    max_sweeps = _MAX_SWEEPS

    def __init__(self) -> None:
        self._kernel = load_kernel("sweep")
        self._stream, self._side_stream = new_stream(), new_stream()
        self._forked, self._joined = new_event(), new_event()
        self._idle = deque(_SweepBatch() for _ in range(2))
        self._busy: deque[_SweepBatch] = deque()

    def submit(self, steps: Sequence[Sweep | Copy]) -> None:
        batch, stream = self._idle.popleft(), self._stream
        self._busy.append(batch)
        batch.tallies.reset(_TALLY_WORDS * sum(isinstance(step, Sweep) for step in steps), stream)
        batch.started.record(stream)
        sweeps = batch.rated_count = 0
        for step in steps:
            if step.rated:
                batch.rated[batch.rated_count][0].record(stream)
            if isinstance(step, Sweep):
                self._sweep(step, batch.tallies.address(_TALLY_WORDS * sweeps))
                sweeps += 1
            else:
                self._copy(step)
            if step.rated:
                batch.rated[batch.rated_count][1].record(stream)
                batch.rated_count += 1
        batch.ended.record(stream)
        batch.tallies.copy_to_host(stream)

    def collect(self) -> tuple[Timing, list[SweepTally]]:
        batch = self._busy.popleft()
        tallies = [*map(_tally, batch.tallies.wait().reshape(-1, _TALLY_WORDS))]
        self._idle.append(batch)
        rated_s = sum(seconds_between(*events) for events in batch.rated[: batch.rated_count])
        return Timing(seconds_between(batch.started, batch.ended), rated_s), tallies

    def _sweep(self, sweep: Sweep, tally: np.uint64) -> None:
        buffer, pattern = sweep.buffer, sweep.pattern
        how = _ACCESSES.index(sweep.access), sweep.descending, _ACTIONS.index(sweep.action)
        arguments = (
            np.uint64(buffer.address),
            np.uint32(buffer.size // _LINE_BYTES),
            *map(np.int32, how),
            *map(np.uint64, (pattern.multiplier, pattern.addend, pattern.fold, pattern.flip)),
            tally,
        )
        self._kernel((buffer.size // _BLOCK_BYTES,), (_THREADS,), arguments, stream=self._stream)

    def _copy(self, copy: Copy) -> None:
        route, *beside = copy.routes
        if beside:
            self._forked.record(self._stream)
            self._side_stream.wait_event(self._forked)
            start_copy(*beside[0], self._side_stream.ptr, copy.piece)
            self._joined.record(self._side_stream)
        start_copy(*route, self._stream.ptr, copy.piece)
        if beside:
            self._stream.wait_event(self._joined)


def _tally(words: Array) -> SweepTally:
    wrong, bits, not_first, last, threads, *examples = words[:_FAULT_WORDS].tolist()
    visited = int(words[_FAULT_WORDS:].sum())
    pairs = tuple(zip(examples[::2], examples[1::2], strict=True))
    return SweepTally(visited, wrong, bits, not_first ^ (2**64 - 1), last, pairs[:threads])
