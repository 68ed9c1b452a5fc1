"""SciPy's answers to the searches of a graph."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csgraph, csr_array

from ..errors import UsageError
from .graphs import MOST_LEVELS, SOURCES, UNREACHED, Graph
from .precision import Array

_GOLDEN = (5**0.5 - 1) / 2  # its multiples are spread evenly, and line up with no grid


def searches(graph: Graph) -> Iterator[tuple[int, Array]]:
    """Sources in the largest component, each with all depths. The graph must have an edge."""
    vertices = graph.size.vertices
    ones = np.broadcast_to(1.0, graph.neighbours.shape)  # never read, so they take no memory
    matrix = csr_array(
        (ones, graph.neighbours.view(np.int32), graph.offsets.view(np.int32)), (vertices, vertices)
    )
    # Finding the components takes as long as two searches, and the first search may make it moot.
    source = _pick(np.flatnonzero(np.diff(graph.offsets)), 0)
    depths = _depths(graph, matrix, source)
    members = np.flatnonzero(depths != UNREACHED)
    if 2 * len(members) < vertices:
        _, labels = csgraph.connected_components(matrix, connection="strong")
        members = np.flatnonzero(labels == np.bincount(labels).argmax())
        source = _pick(members, 0)
        depths = _depths(graph, matrix, source)
    yield source, depths
    for number in range(1, SOURCES):
        source = _pick(members, number)
        yield source, _depths(graph, matrix, source)


def _pick(vertices: Array, number: int) -> int:
    return int(vertices[int((number + 1) * _GOLDEN % 1 * len(vertices))])


def _depths(graph: Graph, matrix: csr_array, source: int) -> Array:
    """SciPy gives the order of its visits, and each vertex's parent."""
    order, parents = csgraph.breadth_first_order(matrix, source)
    children = np.bincount(parents[parents >= 0], minlength=len(parents))
    queued = 1 + np.cumsum(children[order])  # once each vertex has been visited
    ends = [0, 1]  # of the levels, in the order
    while ends[-1] < len(order):
        if len(ends) > MOST_LEVELS:
            raise UsageError(f"a search of it has over {MOST_LEVELS:,} levels, which is the limit")
        ends.append(int(queued[ends[-1] - 1]))
    depths = np.full(graph.size.result_words, UNREACHED, np.uint32)
    depths[order] = np.arange(len(ends) - 1, dtype=np.uint32).repeat(np.diff(ends))
    return depths
