"""Searches a road or social network breadth first, and compares the depths with SciPy's."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ....backends.device import Buffer, CannotRunError
from ....errors import UsageError
from ....numerics import Array
from ....numerics.comparison import compare_words
from ...base import MAX_EXAMINED, Go, Stopped, Work
from ...budget import MIB
from ...context import FaultTarget, StageContext, StageFactory
from ...pacing import Pacer
from ..definition import ApplicationSpec
from .engine import SearchEngine
from .graphs import ROW_WORDS, SOURCES, UNREACHED, GraphSize
from .inputs import GraphRequest, SearchInput, search_input

# A batch's results are checked together, so the more of them fit, the less the GPU idles.
_RESULTS_BYTES, _MAX_ROUNDS = 2048 * MIB, 32
_SIMULATED_EDGES = 4000  # at most


class SearchFactory(StageFactory[ApplicationSpec]):
    def __init__(self, spec: ApplicationSpec, context: StageContext) -> None:
        super().__init__(spec, context)
        if spec.file:
            self._request = GraphRequest(spec.file)
        else:
            assert spec.scale
            edges = min(spec.scale, _SIMULATED_EDGES) if context.device.is_simulated else spec.scale
            self._request = GraphRequest(road=spec.code == "gru", edges=edges)
        self._asked_bytes: int | None = None

    def memory_bytes(self) -> int:
        """Ignore a bad graph here. `precompute` reports it, so that only this stage is skipped."""
        if self._asked_bytes is None:
            try:
                size = self._request.size()
                wanted = _working_bytes(size) + _rounds(size, _RESULTS_BYTES) * _round_bytes(size)
            except (UsageError, ImportError):
                wanted = 0
            self._asked_bytes = min(wanted, self.context.device.usable_bytes)
        return self._asked_bytes

    def precompute(self) -> None:
        self._input = search_input(self._request, self.context.scratch)
        super().precompute()

    def stage(self, context: StageContext) -> "SearchStage":
        size = self._input.summary.size
        spare = self.memory_bytes() - _working_bytes(size)
        if spare < _round_bytes(size):
            needed = _working_bytes(size) + _round_bytes(size)
            raise CannotRunError(
                f"{self._request}: it needs {-(-needed // MIB)} MiB of the GPU's memory, "
                f"and gets {self.memory_bytes() // MIB} MiB"
            )
        rounds = _rounds(size, min(spare, _RESULTS_BYTES))
        return SearchStage(self.spec, self._input, rounds, context)


def _working_bytes(size: GraphSize) -> int:
    """Return the memory for the graph, two bitmaps, two queues and the counters."""
    return 4 * size.graph_words + 8 * size.bitmap_words + 16 * size.max_pieces + MIB


def _round_bytes(size: GraphSize) -> int:
    return SOURCES * 4 * size.result_words


def _rounds(size: GraphSize, room_bytes: int) -> int:
    return max(1, min(room_bytes // _round_bytes(size), _MAX_ROUNDS))


class SearchStage:
    """Its unit of work is a round of one search per source, so every batch has the same mix."""

    def __init__(
        self, spec: ApplicationSpec, prepared: SearchInput, rounds: int, context: StageContext
    ) -> None:
        self._input, self._injector, self.max_units = prepared, context.injector, rounds
        summary, size = prepared.summary, prepared.summary.size
        self.engine: SearchEngine = context.engines(__package__).Engine(
            context.device, prepared.graph, rounds * SOURCES
        )
        if self._injector:
            self._injector.operand(_target(self.engine.graph, size.vertices + 1 + 2 * size.edges))
        self._queued: deque[int] = deque()
        self._batches = self._checked = self._examined = 0
        self._pacer = Pacer()
        settings = (
            f"{size.vertices} vertices, {summary.reached_edges} edges searched, "
            f"{summary.levels} levels, digest {summary.digest:016x}"
        )
        workload = context.workload(spec, settings, standard=not spec.file)
        self.workload = replace(workload, noisy=bool(spec.noisy))

    def run(self, go: Go, stopped: Stopped) -> Iterator[Work]:
        return self._pacer.run(self, go.duration_s, stopped)

    def submit(self, units: int) -> None:
        """Only note the batch. It needs the whole GPU and every result, so `collect` runs it."""
        self._queued.append(units)

    def collect(self) -> Work:
        engine, summary = self.engine, self._input.summary
        # Each batch starts one source later, so that a stale result from the last batch is wrong.
        count, self._batches = self._queued.popleft() * SOURCES, self._batches + 1
        turns = [(self._batches + place) % SOURCES for place in range(count)]
        timing = engine.search([summary.sources[turn] for turn in turns])
        if self._injector:
            self._injector.result(_target(engine.results[0], summary.size.vertices))
        digests = engine.digests(count)
        # Most vertices have many shortest paths, so right depths can hide damage to the graph.
        checks = [self._check_graph(digests.graph)]
        checks += map(self._check_depths, engine.results, turns, digests.results)
        amount = count * summary.reached_edges / 1e9
        return sum(checks, Work(timing.seconds + digests.seconds, timing.rated_s, amount))

    def _check_graph(self, digest: int) -> Work:
        def describe(place: int, expected: int, found: int, count: int) -> str:
            others = f", and {count - 1} more words differ" if count > 1 else ""
            return f"word {place} of the graph in its memory is {found}, not {expected}{others}"

        right = digest == self._input.summary.digest
        return self._checked_one(right, self.engine.graph, self._input.graph.words, describe)

    def _check_depths(self, result: Buffer, turn: int, digest: int) -> Work:
        def describe(vertex: int, expected: int, found: int, count: int) -> str:
            others = f", and {count - 1} more differ" if count > 1 else ""
            source = self._input.summary.sources[turn]
            return (  # Matrix Market counts from 1
                f"in a search from vertex {source + 1}, vertex {vertex + 1} had {_depth(found)} "
                f"where SciPy has {_depth(expected)}{others}"
            )

        right = digest == self._input.summary.digests[turn]
        return self._checked_one(right, result, self._input.depths[turn], describe)

    def _checked_one(
        self,
        right: bool,
        buffer: Buffer,
        expected: Array,
        describe: Callable[[int, int, int, int], str],
    ) -> Work:
        number, self._checked = self._checked, self._checked + 1
        work = Work(produced=1, checked=1, wrong=int(not right))
        if right or self._examined >= MAX_EXAMINED:
            return work
        self._examined += 1
        found = buffer.read(0, buffer.size).view(np.uint32)
        matrices = expected.reshape(-1, ROW_WORDS), found.reshape(-1, ROW_WORDS)
        mismatch = compare_words(*matrices, number, "search", buffer.address)
        if mismatch.first_offset is not None:  # otherwise the digest itself was wrong
            place = mismatch.first_offset // 4
            detail = describe(place, int(expected[place]), int(found[place]), mismatch.elements)
            mismatch = replace(mismatch, detail=detail)
        return replace(work, mismatches=(mismatch,))


def _target(buffer: Buffer, words: int) -> FaultTarget:
    """Leave out the padding, and round down so that the selftest's eighths are whole words."""
    return FaultTarget(buffer, 0, 4 * (words - words % 8), 4)


def _depth(word: int) -> str:
    return "no depth" if word == UNREACHED else f"depth {word}"
