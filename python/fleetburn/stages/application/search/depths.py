"""SciPy's answers to the searches of a graph."""

import mmap
import multiprocessing
import sys
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph, csr_array

from ....errors import UsageError
from ....numerics import Array
from .graphs import MOST_LEVELS, SOURCES, UNREACHED, Graph

_GOLDEN = (5**0.5 - 1) / 2  # its multiples are spread evenly, and line up with no grid
_WORTH_A_PROCESS = 2_000_000  # edges


@dataclass(frozen=True)
class Search:
    source: int
    depths: Array

    @property
    def reached(self) -> Array:
        return np.flatnonzero(self.depths != UNREACHED)

    @property
    def levels(self) -> int:
        return 1 + int(self.depths.view(np.int32).max())  # as which UNREACHED is -1


def searches(graph: Graph) -> list[Search]:
    """From sources in the largest component. The graph must have an edge."""
    vertices = graph.size.vertices
    ones = np.broadcast_to(1.0, graph.neighbours.shape)  # never read, so they take no memory
    matrix = csr_array(
        (ones, graph.neighbours.view(np.int32), graph.offsets.view(np.int32)), (vertices, vertices)
    )
    # Finding the components takes longer than these searches, which mostly make it needless.
    found = _searches_from(np.flatnonzero(np.diff(graph.offsets)), graph, matrix)
    if any(2 * len(each.reached) <= vertices for each in found):
        _, labels = csgraph.connected_components(matrix, connection="strong")
        found.clear()
        members = np.flatnonzero(labels == np.bincount(labels).argmax())
        found = _searches_from(members, graph, matrix)
    if any(each.levels > MOST_LEVELS for each in found):
        raise UsageError(f"a search of it has over {MOST_LEVELS:,} levels, which is the limit")
    return found


def _searches_from(candidates: Array, graph: Graph, matrix: csr_array) -> list[Search]:
    places = ((number + 1) * _GOLDEN % 1 * len(candidates) for number in range(SOURCES))
    shared = np.frombuffer(mmap.mmap(-1, SOURCES * 4 * graph.size.result_words), np.uint32)
    found = [
        Search(int(candidates[int(place)]), depths)
        for place, depths in zip(places, shared.reshape(SOURCES, -1), strict=True)
    ]
    if sys.platform == "linux" and graph.size.edges >= _WORTH_A_PROCESS:
        fork = multiprocessing.get_context("fork")  # threads would wait for the GIL
        processes = [fork.Process(target=_fill, args=(each, matrix)) for each in found]
        for process in processes:
            process.start()
        for process in processes:
            process.join()
        if any(process.exitcode for process in processes):
            raise MemoryError
    else:
        for each in found:
            _fill(each, matrix)
    return found


def _fill(search: Search, matrix: csr_array) -> None:
    """SciPy gives the order of its visits, and each vertex's parent."""
    order, parents = csgraph.breadth_first_order(matrix, search.source)
    children = np.bincount(parents[parents >= 0], minlength=len(parents)).astype(np.int32)
    queued = np.cumsum(children[order], dtype=np.int32)  # by the end of each visit
    ends = [0, 1]  # of the levels, in the order
    while ends[-1] < len(order) and len(ends) <= MOST_LEVELS + 1:
        ends.append(1 + int(queued[ends[-1] - 1]))
    search.depths[:] = UNREACHED
    depths = np.arange(len(ends) - 1, dtype=np.uint32).repeat(np.diff(ends))
    search.depths[order[: ends[-1]]] = depths
