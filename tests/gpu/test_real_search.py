"""Tests the search kernel on GPU 0 of this machine, against SciPy."""

import itertools
import json

import pytest

from support.commands import fleetburn, serious
from support.graphs import profile_of, write_graph

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]


def clique(first, count):
    return list(itertools.combinations(range(first, first + count), 2))


def path(first, last):
    return list(itertools.pairwise(range(first, last + 1)))


AWKWARD = {
    "edge": (2, [(0, 1)]),
    "path": (1001, path(0, 1000)),
    "star": (200_003, [(77, leaf) for leaf in range(200_003)]),
    # The search switches to bottom up and back twice, and never reaches the separate hub.
    "islands": (
        1300,
        [
            *clique(0, 300),
            *path(299, 400),
            *clique(400, 200),
            *((1299, n) for n in range(900, 1299)),
        ],
    ),
}


def test_awkward_and_generated_graphs_get_scipys_depths(tmp_path):
    files = [write_graph(tmp_path / f"{name}.mtx", *graph) for name, graph in AWKWARD.items()]
    generated = [{"kind": kind, "edges": "3M"} for kind in ("GRU", "GST")]
    profile = profile_of(
        tmp_path, *({"graph": str(file)} for file in files), *generated, duration=1
    )
    done = fleetburn("burn", "3", "--json", "--gpus", "0", *profile, "--output", tmp_path / "run")
    (host,) = json.loads(done.out)["hosts"].values()
    assert (done.status, serious(host)) == (0, set())
    names = {"GRU-3M", "GST-3M", *(f"GST-{name}" for name in AWKWARD)}
    assert {rate["stage"] for rate in host["rates"]} == names
