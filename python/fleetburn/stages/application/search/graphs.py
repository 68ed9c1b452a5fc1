"""Stores undirected graphs as the search kernel reads them, and generates two kinds."""

import itertools
import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.random import default_rng

from ....numerics import Array
from ....numerics.digest import DigestWeights

SOURCES = 4  # the searches start from this many vertices in turn
MAX_LEVELS = 100_000  # a level takes microseconds, so many more would look like a hang
UNREACHED = 2**32 - 1  # as a depth
PIECE = 64  # must match search.cu
ROW_WORDS, BLOCK_ROWS = 4096, 16  # the digest treats an array as a matrix of whole blocks

_SEED = 0  # fixed, so that runs of different profiles can be compared
_PART = 2**21  # edges that a thread takes at once
_MAX_THREADS = 16
_STREETS = 0.6  # the share of a grid's edges that exist: a mean degree of 2.4
_EDGES_PER_PERSON = 12

Ends = tuple[Array, Array]  # the two ends of each edge


@dataclass(frozen=True)
class GraphSize:
    vertices: int
    edges: int

    @property
    def graph_words(self) -> int:
        return _padded(self.vertices + 1 + 2 * self.edges)

    @property
    def result_words(self) -> int:
        return _padded(self.vertices)

    @property
    def bitmap_words(self) -> int:
        return -(-self.vertices // 32)

    @property
    def max_pieces(self) -> int:
        """Return the most pieces of neighbour lists that a frontier can hold."""
        return self.vertices + 2 * self.edges // PIECE


@dataclass(frozen=True)
class Graph:
    """A graph is stored as compressed sparse rows, with each edge at both ends and no repeats."""

    size: GraphSize
    words: Array  # the offsets, the neighbours, and then padding

    @property
    def offsets(self) -> Array:
        return self.words[: self.size.vertices + 1]

    @property
    def neighbours(self) -> Array:
        return self.words[self.size.vertices + 1 :][: 2 * self.size.edges]


def _padded(words: int) -> int:
    return words + -words % (ROW_WORDS * BLOCK_ROWS)


def weights_for(words: int) -> DigestWeights:
    return DigestWeights(words // ROW_WORDS, ROW_WORDS)


def digest_of(words: Array) -> int:
    """Return what `DigestWeights.digest` would, but without its copy of up to gigabytes."""
    weights = weights_for(len(words))
    rows = np.einsum("ij,j->i", words.reshape(-1, ROW_WORDS), weights.columns)
    return int(weights.rows.astype(np.uint64) @ rows)


def road_size(edges: int) -> GraphSize:
    """Return an upper bound, since the exact number of edges is random."""
    side = math.ceil(math.sqrt(edges / (2 * _STREETS)))
    return GraphSize(side**2, edges + 2 * side + 10 * math.isqrt(edges))


def road(edges: int) -> Graph:
    """Generate a square grid with streets left out, which makes dead ends, detours and islands."""
    vertices = road_size(edges).vertices
    side = math.isqrt(vertices)

    def streets(part: int) -> Ends:
        corners = np.arange(part * _PART, min((part + 1) * _PART, vertices))
        exists = default_rng([_SEED, part]).random((2, len(corners)), np.float32) < _STREETS
        east = corners[exists[0] & (corners % side < side - 1)]
        south = corners[exists[1] & (corners < vertices - side)]
        return np.concatenate([east, south]), np.concatenate([east + 1, south + side])

    return _assembled(vertices, streets, -(-vertices // _PART))


def social_size(edges: int) -> GraphSize:
    """Return an upper bound, since an edge may be drawn twice."""
    return GraphSize(edges // _EDGES_PER_PERSON, edges)


def social(edges: int) -> Graph:
    """Generate a Chung-Lu graph, whose degrees follow a power law with the exponent 2.5."""
    vertices = social_size(edges).vertices
    by_fame = default_rng(_SEED).permutation(vertices).astype(np.uint32)

    def friends(part: int) -> Ends:
        draws = default_rng([_SEED, 1, part]).random((2, min(_PART, edges - part * _PART)))
        ends = by_fame[(draws * draws * draws * vertices).astype(np.intp)]
        return ends[0], ends[1]

    return _assembled(vertices, friends, -(-edges // _PART))


def from_edges(vertices: int, ends: Ends) -> Graph:
    """Build a graph, ignoring the edges' direction and dropping loops and duplicates."""

    def some(part: int) -> Ends:
        return ends[0][part * _PART :][:_PART], ends[1][part * _PART :][:_PART]

    return _assembled(vertices, some, max(1, -(-len(ends[0]) // _PART)))


def _assembled(vertices: int, edges_of: Callable[[int], Ends], parts: int) -> Graph:
    """Sort each part's edges, and then merge the parts for one range of vertices at a time."""

    def sorted_keys(part: int) -> Array:
        one, other = edges_of(part)
        no_loop = one != other
        one, other = one[no_loop].astype(np.int64), other[no_loop].astype(np.int64)
        keys: Array = np.concatenate([one << 32 | other, other << 32 | one])
        keys.sort()
        return keys

    def degrees_and_neighbours(bounds: tuple[int, int]) -> tuple[Array, Array]:
        low, high = bounds
        keys = np.concatenate(
            [each[each.searchsorted(low << 32) : each.searchsorted(high << 32)] for each in runs]
        )
        keys.sort()
        is_first = np.ones(len(keys), bool)
        np.not_equal(keys[1:], keys[:-1], out=is_first[1:])
        keys = keys[is_first]
        degrees = np.bincount((keys >> 32) - low, minlength=high - low)
        return degrees.astype(np.uint32), keys.astype(np.uint32)

    ranges = itertools.pairwise(vertices * part // parts for part in range(parts + 1))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as threads:
        runs = list(threads.map(sorted_keys, range(parts)))
        degrees, neighbours = zip(*threads.map(degrees_and_neighbours, ranges), strict=True)
    runs.clear()
    size = GraphSize(vertices, sum(map(len, neighbours)) // 2)
    graph = Graph(size, np.zeros(size.graph_words, np.uint32))
    np.cumsum(np.concatenate(degrees), dtype=np.uint32, out=graph.offsets[1:])
    np.concatenate(neighbours, out=graph.neighbours)
    return graph
