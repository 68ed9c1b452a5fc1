"""Computes the reference depths for the searches of a graph, with SciPy."""

import mmap
import multiprocessing
import sys
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csgraph, csr_array

from ....errors import UsageError
from ....numerics import Array
from .graphs import MAX_LEVELS, SOURCES, UNREACHED, Graph

_GOLDEN = (5**0.5 - 1) / 2  # its multiples are spread evenly, and line up with no grid
_MIN_EDGES_TO_FORK = 2_000_000  # with fewer edges, forking costs more than it saves


@dataclass(frozen=True)
class Search:
    source: int
    depths: Array

    @property
    def reached(self) -> Array:
        return np.flatnonzero(self.depths != UNREACHED)

    @property
    def levels(self) -> int:
        return 1 + int(self.depths.view(np.int32).max())  # UNREACHED is -1 as an int32


def searches(graph: Graph) -> list[Search]:
    """Search from several sources in the largest component. The graph must have an edge."""
    vertices = graph.size.vertices
    ones = np.broadcast_to(1.0, graph.neighbours.shape)  # never read, so they take no memory
    matrix = csr_array(
        (ones, graph.neighbours.view(np.int32), graph.offsets.view(np.int32)), (vertices, vertices)
    )
    # Finding components is slow, and needless if each search reaches over half of the vertices.
    found = _searches_from(np.flatnonzero(np.diff(graph.offsets)), graph, matrix)
    if any(2 * len(each.reached) <= vertices for each in found):
        _, labels = csgraph.connected_components(matrix, connection="strong")
        found.clear()
        members = np.flatnonzero(labels == np.bincount(labels).argmax())
        found = _searches_from(members, graph, matrix)
    if any(each.levels > MAX_LEVELS for each in found):
        raise UsageError(f"it is too deep: a search takes over {MAX_LEVELS:,} levels")
    return found


def _searches_from(candidates: Array, graph: Graph, matrix: csr_array) -> list[Search]:
    places = ((number + 1) * _GOLDEN % 1 * len(candidates) for number in range(SOURCES))
    shared = np.frombuffer(mmap.mmap(-1, SOURCES * 4 * graph.size.result_words), np.uint32)
    found = [
        Search(int(candidates[int(place)]), depths)
        for place, depths in zip(places, shared.reshape(SOURCES, -1), strict=True)
    ]
    if sys.platform == "linux" and graph.size.edges >= _MIN_EDGES_TO_FORK:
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
    """Derive the depths from what SciPy returns: the order of visits, and each vertex's parent."""
    order, parents = csgraph.breadth_first_order(matrix, search.source)
    children = np.bincount(parents[parents >= 0], minlength=len(parents)).astype(np.int32)
    queued = np.cumsum(children[order], dtype=np.int32)  # vertices queued by the end of each visit
    ends = [0, 1]  # where each level ends in `order`
    while ends[-1] < len(order) and len(ends) <= MAX_LEVELS + 1:
        ends.append(1 + int(queued[ends[-1] - 1]))
    search.depths[:] = UNREACHED
    depths = np.arange(len(ends) - 1, dtype=np.uint32).repeat(np.diff(ends))
    search.depths[order[: ends[-1]]] = depths
