"""Tests how graphs are generated, read from a file, and searched by SciPy."""

import gzip
import os

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.sparse import csgraph, csr_array

from fleetburn.errors import UsageError
from fleetburn.stages.application.search import depths, graphs
from fleetburn.stages.application.search.matrix_market import read_graph, size_of
from support.graphs import BANNER


def edges_of(graph):
    starts = np.arange(graph.size.vertices).repeat(np.diff(graph.offsets))
    return list(zip(starts.tolist(), graph.neighbours.tolist(), strict=True))


def both_ways(edges):
    return sorted({each for a, b in edges if a != b for each in ((a, b), (b, a))})


def levels(graph):
    return [search.levels for search in depths.searches(graph)]


@settings(max_examples=40)
@given(st.lists(st.tuples(st.integers(0, 24), st.integers(0, 24)), max_size=40))
def test_the_depths_are_the_shortest_paths_from_sources_in_the_largest_component(edges):
    edges = [(3, 7), *edges]
    graph = graphs.from_edges(25, tuple(np.array(edges).T))
    assert edges_of(graph) == both_ways(edges)
    matrix = csr_array((np.ones(len(edges)), np.array(edges, np.int32).T), (25, 25))
    distances = csgraph.floyd_warshall(matrix, directed=False, unweighted=True)
    for search in depths.searches(graph):
        source, found = search.source, search.depths
        assert found[:25].tolist() == distances[source].clip(max=graphs.UNREACHED).tolist()
        assert np.isfinite(distances[source]).sum() == np.isfinite(distances).sum(axis=1).max()


def test_many_parts_are_merged_into_one_graph(monkeypatch):
    monkeypatch.setattr(graphs, "_PART", 16)
    edges = np.random.default_rng(0).integers(20, size=(500, 2))
    assert edges_of(graphs.from_edges(20, tuple(edges.T))) == both_ways(edges.tolist())


@pytest.mark.parametrize("make", [graphs.road, graphs.social])
def test_a_generated_graph_does_not_depend_on_the_number_of_cpus(monkeypatch, make):
    monkeypatch.setattr(graphs, "_PART", 1000)
    digests = set()
    for cpus in (1, 5):
        monkeypatch.setattr(os, "cpu_count", lambda cpus=cpus: cpus)
        digests.add(graphs.digest_of(make(20_000).words))
    assert len(digests) == 1


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_large_graph_is_searched_in_several_processes_with_the_same_result(monkeypatch):
    graph = graphs.road(5000)
    alone = [search.depths for search in depths.searches(graph)]
    monkeypatch.setattr(depths, "_MIN_EDGES_TO_FORK", 0)
    assert np.array_equal([search.depths for search in depths.searches(graph)], alone)
    monkeypatch.setattr(depths, "_fill", lambda *_: os._exit(9))
    with pytest.raises(MemoryError):
        depths.searches(graph)


def test_a_road_network_is_sparse_and_deep():
    graph = graphs.road(200_000)
    assert 198_000 < graph.size.edges <= graphs.road_size(200_000).edges
    assert 2 * graph.size.edges / graph.size.vertices == pytest.approx(2.4, abs=0.02)
    assert min(levels(graph)) > 400


def test_a_social_network_is_shallow_and_has_hubs_anywhere():
    graph = graphs.social(200_000)
    degrees = np.diff(graph.offsets)
    assert 180_000 < graph.size.edges <= 200_000
    assert degrees.max() > 200 * np.median(degrees)
    assert abs(np.corrcoef(np.log1p(degrees), np.arange(len(degrees)))[0, 1]) < 0.03
    assert max(levels(graph)) < 8


def test_a_graph_so_deep_that_it_would_look_like_a_hang_is_refused():
    path = np.arange(200_000)
    with pytest.raises(UsageError, match="over 100,000 levels"):
        levels(graphs.from_edges(len(path), (path[:-1], path[1:])))


CLEAN = f"{BANNER} pattern symmetric\n% a comment\n5 5 3\n2 1\n3 2\n5 2\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        f"\ufeff{CLEAN}",
        CLEAN.upper(),
        CLEAN.lower(),
        CLEAN[1:],
        CLEAN.rstrip(),
        f"{CLEAN.rstrip()} ",
        CLEAN.replace("\n", " \n\n"),
        CLEAN.replace(" ", "\t"),
        f"\n{CLEAN}",
        CLEAN.replace("comment", "Straßen"),
        f"{BANNER} pattern general\n5 5 6\n1 2\n2 1\n2 3\n2 3\n4 4\n5 2\n",
        f"{BANNER} real general\n5 5 3\n1 2 0\n2 3 -1.5e3\n5 2 7\n",
        f"{BANNER} integer skew-symmetric\n5 5 3\n2 1 0\n3 2 -4\n5 2 7\n",
        f"{BANNER} complex hermitian\n5 5 3\n2 1 0 0\n3 2 1 1\n5 2 0 1\n",
    ],
)
def test_any_spelling_of_a_file_gives_the_same_graph(tmp_path, text):
    (tmp_path / "a.mtx").write_bytes(text.encode())
    (tmp_path / "a.mtx.GZ").write_bytes(gzip.compress(text.encode()))
    for path in tmp_path.iterdir():
        graph = read_graph(path)
        assert (graph.size.vertices, edges_of(graph)) == (5, both_ways([(0, 1), (1, 2), (1, 4)]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "it is empty"),
        ("1 2\n2 3\n", "starts with '1 2'"),
        (f"{BANNER} pattern general\n% no more\n", "ends before the line with its size"),
        (CLEAN.replace("pattern", "colour"), "malformed.*colour"),
        (CLEAN.replace("5 5 3", "5 five 3"), "malformed"),
        (CLEAN.replace("5 5 3", "5 6 3"), "not square: it has 5 rows and 6 columns"),
        (CLEAN.replace("5 5 3", "5 5 4"), "malformed.*Truncated"),
        (CLEAN.replace("5 5 3", "5 5 2"), "malformed.*Too many lines"),
        (CLEAN[:-3], "malformed: Line 6"),
        (CLEAN.replace("3 2", "3 x"), "malformed: Line 5"),
        (CLEAN.replace("3 2", "3 0"), "malformed: Line 5.*out of bounds; indexes run from 1"),
        (CLEAN.replace("3 2", "3 2.1e+01"), "an index in .* is not an integer"),
        (CLEAN.replace("2 1", "2 1abc"), "an index in '2 1abc' is not an integer"),
        ("graph/a.mtx\0\0\0", "an archive, unpack it"),
        (CLEAN.replace("3 2", "6 2"), "malformed: Line 5.*out of bounds"),
        (CLEAN.replace("3 2", f"{10**30} 2"), "malformed: Line 5"),
        (CLEAN.replace("3 2", "3 2\0"), "zero bytes"),
        ("%%MatrixMarket matrix array real general\n2 2\n1\n1\n1\n1\n", "dense"),
        (f"{BANNER} pattern general\n5 5 0\n", "no edges"),
        (f"{BANNER} pattern general\n5 5 1\n2 2\n", "no edges"),
        (CLEAN.replace("5 5 3", "5 5 1000000001"), "the limits are"),
        (CLEAN.replace("5 5 3", "3000000000 3000000000 3"), "the limits are"),
        pytest.param(CLEAN.replace("comment", "x" * 2**20), "header is longer", id="long"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "a.mtx").write_text(text)
    with pytest.raises(UsageError, match=cause):
        read_graph(tmp_path / "a.mtx")


def test_a_truncated_archive_or_a_pipe_is_refused(tmp_path):
    (tmp_path / "short.gz").write_bytes(gzip.compress(CLEAN.encode())[:-9])
    with pytest.raises(UsageError, match="ended before"):
        read_graph(tmp_path / "short.gz")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UsageError, match="not a regular file"):
        size_of(tmp_path / "pipe")
