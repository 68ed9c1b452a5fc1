"""Breadth-first search of a road network or a social one, held against SciPy's depths."""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from ....backends.device import Buffer, CannotRunError
from ....errors import UsageError
from ....numerics import Array
from ....numerics.comparison import compare
from ...base import MAX_EXAMINED, Go, Stopped, Work
from ...budget import MIB
from ...context import StageContext, StageFactory, Target
from ...pacing import Pacer
from ..definition import ApplicationSpec
from .engine import SearchEngine
from .graphs import ROW_WORDS, SOURCES, UNREACHED, Size
from .inputs import Origin, SearchInput, search_input

# A batch's results wait for their check together. The more there are, the less the GPU idles.
_RESULTS_BYTES, _MOST_ROUNDS = 2048 * MIB, 32
_SIMULATED_EDGES = 4000  # at most


class SearchFactory(StageFactory[ApplicationSpec]):
    def __init__(self, spec: ApplicationSpec, context: StageContext) -> None:
        super().__init__(spec, context)
        if spec.file:
            self._origin = Origin(spec.file)
        else:
            assert spec.scale
            edges = min(spec.scale, _SIMULATED_EDGES) if context.device.is_simulated else spec.scale
            self._origin = Origin(road=spec.code == "gru", edges=edges)
        self._asked_bytes: int | None = None

    def memory_bytes(self) -> int:
        """What is wrong with the graph is said later, and costs only this stage."""
        if self._asked_bytes is None:
            try:
                size = self._origin.size()
                wanted = _working_bytes(size) + _rounds(size, _RESULTS_BYTES) * _round_bytes(size)
            except (UsageError, ImportError):
                wanted = 0
            self._asked_bytes = min(wanted, self.context.device.usable_bytes)
        return self._asked_bytes

    def precompute(self) -> None:
        self._input = search_input(self._origin, self.context.scratch)
        super().precompute()

    def stage(self, context: StageContext) -> "SearchStage":
        size = self._input.facts.size
        spare = self.memory_bytes() - _working_bytes(size)
        if spare < _round_bytes(size):
            needed = _working_bytes(size) + _round_bytes(size)
            raise CannotRunError(
                f"{self._origin}: it needs {-(-needed // MIB)} MiB of the GPU's memory, "
                f"and gets {self.memory_bytes() // MIB} MiB"
            )
        rounds = _rounds(size, min(spare, _RESULTS_BYTES))
        return SearchStage(self.spec, self._input, rounds, context)


def _working_bytes(size: Size) -> int:
    """The graph, two bitmaps, two queues, and small things."""
    return 4 * size.graph_words + 8 * size.bitmap_words + 16 * size.most_pieces + MIB


def _round_bytes(size: Size) -> int:
    return SOURCES * 4 * size.result_words


def _rounds(size: Size, room_bytes: int) -> int:
    return max(1, min(room_bytes // _round_bytes(size), _MOST_ROUNDS))


class SearchStage:
    """Its unit is a round, of one search from each source, so every batch has the same mix."""

    def __init__(
        self, spec: ApplicationSpec, given: SearchInput, rounds: int, context: StageContext
    ) -> None:
        self._given, self._injector, self.most_units = given, context.injector, rounds
        facts, size = given.facts, given.facts.size
        self.engine: SearchEngine = context.engines(__package__).Engine(
            context.device, given.graph, rounds * SOURCES
        )
        if self._injector:
            self._injector.operand(_target(self.engine.graph, size.vertices + 1 + 2 * size.edges))
        self._queued: deque[int] = deque()
        self._batches = self._checked = self._examined = 0
        self._pacer = Pacer()
        settings = (
            f"{size.vertices} vertices, {facts.reached_edges} edges searched, "
            f"{facts.levels} levels, digest {facts.digest:016x}"
        )
        workload = context.workload(spec, settings, standard=not spec.file)
        self.workload = replace(workload, noisy=bool(spec.noisy))

    def run(self, go: Go, stopped: Stopped) -> Iterator[Work]:
        return self._pacer.run(self, go.duration_s, stopped)

    def submit(self, units: int) -> None:
        """A batch needs the whole GPU and all results, so it starts only when it is collected."""
        self._queued.append(units)

    def collect(self) -> Work:
        engine, facts = self.engine, self._given.facts
        # Each batch starts one source later, so that a result left from the last one is wrong.
        count, self._batches = self._queued.popleft() * SOURCES, self._batches + 1
        turns = [(self._batches + place) % SOURCES for place in range(count)]
        timing = engine.search([facts.sources[turn] for turn in turns])
        if self._injector:
            self._injector.result(_target(engine.results[0], facts.size.vertices))
        digests = engine.digests(count)
        # A search has many ways to most vertices, so its depths may hide damage to the graph.
        checks = [self._check_graph(digests.graph)]
        checks += map(self._check_depths, engine.results, turns, digests.results)
        amount = count * facts.reached_edges / 1e9
        return sum(checks, Work(timing.seconds + digests.seconds, timing.rated_s, amount))

    def _check_graph(self, digest: int) -> Work:
        def in_words(place: int, expected: int, found: int, count: int) -> str:
            others = f", and {count - 1} more words differ" * (count > 1)
            return f"word {place} of the graph in its memory is {found} for {expected}{others}"

        right = digest == self._given.facts.digest
        return self._checked_one(right, self.engine.graph, self._given.graph.words, in_words)

    def _check_depths(self, result: Buffer, turn: int, digest: int) -> Work:
        def in_words(vertex: int, expected: int, found: int, count: int) -> str:
            others = f", and {count - 1} more differ" * (count > 1)
            source = self._given.facts.sources[turn]
            return (  # Matrix Market counts from 1
                f"in a search from vertex {source + 1}, vertex {vertex + 1} had {_depth(found)} "
                f"where SciPy has {_depth(expected)}{others}"
            )

        right = digest == self._given.facts.digests[turn]
        return self._checked_one(right, result, self._given.depths[turn], in_words)

    def _checked_one(
        self,
        right: bool,
        buffer: Buffer,
        expected: Array,
        in_words: Callable[[int, int, int, int], str],
    ) -> Work:
        number, self._checked = self._checked, self._checked + 1
        work = Work(produced=1, checked=1, wrong=int(not right))
        if right or self._examined >= MAX_EXAMINED:
            return work
        self._examined += 1
        found = buffer.read(0, buffer.size).view(np.uint32)
        matrices = expected.reshape(-1, ROW_WORDS), found.reshape(-1, ROW_WORDS)
        mismatch = compare(*matrices, number, "search", buffer.address, 0)
        if mismatch.first_offset is not None:  # otherwise the digest itself was wrong
            place = mismatch.first_offset // 4
            detail = in_words(place, int(expected[place]), int(found[place]), mismatch.elements)
            examples = tuple(replace(each, row=None, column=None) for each in mismatch.examples)
            mismatch = replace(mismatch, examples=examples, detail=detail)
        return replace(work, mismatches=(mismatch,))


def _target(buffer: Buffer, words: int) -> Target:
    """Without the padding, and such that each eighth is whole words."""
    return Target(buffer, 0, 4 * (words - words % 8), 4)


def _depth(word: int) -> str:
    return "no depth" if word == UNREACHED else f"depth {word}"
