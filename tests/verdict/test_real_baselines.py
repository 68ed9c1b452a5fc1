"""Tests the default limits on runs that benchmarks/upgrade.py made on an H100 in a noisy server.

The `short-` runs have only the probes, for as long as one of 8 GPUs gets to run them.
"""

import itertools

import pytest

from fleetburn import api
from support.commands import DATA

RUNS = DATA / "upgrade-runs"


def judged(run, baseline):
    return api.report(run, baseline=baseline).hosts["h100"]


@pytest.mark.parametrize(("kind", "digests"), [("run", 10), ("short", 1)])
def test_five_healthy_runs_show_no_regression_against_each_other(kind, digests):
    hosts = [judged(*pair) for pair in itertools.permutations(RUNS.glob(f"{kind}-*"), 2)]
    assert [host.verdict in ("pass", "warn") for host in hosts] == [True] * 20
    assert {host.baseline.digests for host in hosts} == {digests}


@pytest.mark.parametrize(
    ("slowed", "names"),
    [
        ("launch", {"launch", "launch-cores-busy", "launch-core-0-busy"}),
        ("kernel", {"pairs"}),
        ("copies", {"to-gpu-pinned", "from-gpu-pinned", "to-gpu-pageable", "from-gpu-pageable"}),
        ("overlap", {f"{way}-gpu-beside-{x}" for way in ("to", "from") for x in ("cpu", "kernel")}),
    ],
)
def test_a_slowed_driver_fails_against_each_healthy_run_on_the_right_probes(slowed, names):
    hosts = [judged(RUNS / slowed, baseline) for baseline in RUNS.glob("run-*")]
    assert [host.verdict for host in hosts] == ["fail"] * 5
    figures = (figure for host in hosts for figure in host.baseline.figures)
    assert {figure.name for figure in figures if figure.result == "regression"} <= names
