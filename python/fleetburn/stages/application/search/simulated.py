"""Runs real breadth-first searches for a simulated GPU, in simulated time."""

from collections.abc import Sequence

import numpy as np

from ....backends.device import Buffer, Timing
from ....backends.simulated.device import SimulatedDevice
from ....backends.simulated.memory import ArrayBuffer
from ....numerics import Array
from .engine import SearchDigests, SearchEngine
from .graphs import SOURCES, UNREACHED, Graph, digest_of


class SimulatedSearch(SearchEngine):
    def __init__(self, device: SimulatedDevice, graph: Graph, results: int) -> None:
        self._gpu = device.gpu
        self._buffers = [ArrayBuffer(4 * graph.size.result_words) for _ in range(results)]
        self.results: Sequence[Buffer] = self._buffers
        stored = ArrayBuffer(graph.words.nbytes)
        stored.write(0, graph.words)
        self.graph: Buffer = stored
        self._graph = Graph(graph.size, stored.data.view(np.uint32))
        self._known: dict[int, tuple[Array, int]] = {}  # cached by source, to spare the CPU

    def search(self, sources: Sequence[int]) -> Timing:
        for source in {*sources} - self._known.keys():
            self._known[source] = _depths_and_edges(self._graph, source)
        edges = sum(self._known[source][1] for source in sources)
        timing = self._gpu.work(len(sources) / SOURCES, edges / 1e9)
        for source, result in zip(sources, self._buffers, strict=False):
            depths = result.data.view(np.uint32)
            depths[:] = self._known[source][0]
            self._gpu.corrupt(depths[: self._graph.size.vertices])
        return timing

    def digests(self, results: int) -> SearchDigests:
        each = [digest_of(result.data.view(np.uint32)) for result in self._buffers[:results]]
        return SearchDigests(0.0, digest_of(self._graph.words), each)


def _depths_and_edges(graph: Graph, source: int) -> tuple[Array, int]:
    depths = np.full(graph.size.result_words, UNREACHED, np.uint32)
    offsets = graph.offsets.astype(np.int64)
    frontier, depth, entries = np.array([source]), 0, 0
    while len(frontier):
        depths[frontier] = depth
        ends = offsets[frontier + 1]
        degrees = ends - offsets[frontier]
        places = np.arange(degrees.sum()) + (ends - degrees.cumsum()).repeat(degrees)
        others = graph.neighbours[places].clip(max=graph.size.vertices - 1)  # as the kernel does
        frontier = np.unique(others[depths[others] == UNREACHED])
        depth, entries = depth + 1, entries + len(places)
    return depths, entries // 2


Engine = SimulatedSearch
