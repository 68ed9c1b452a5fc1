"""Judges real probes of three virtual machines, from `benchmarks/upgrade.py --proof`.

One server was steady, one became slower after the fourth run, and one was noisy throughout.
"""

import functools
from dataclasses import replace

import pytest

from fleetburn import api
from fleetburn.store.records import read_record
from support.commands import DATA
from support.records import in_stage, saved_run

STEP = 4  # the first run after the stepped server became slower
ABOUT_GUESTS = "other guests of its server"


@functools.cache
def run(name, server="stepped"):
    return read_record(DATA / f"shared-server-runs/{server}/{name}.json")


def slower(record, stage_name, factor, names=None):
    """Multiply a stage's medians, or only the named ones."""

    def changed(stage):
        measures = tuple(
            replace(each, median=each.median * factor) if not names or each.name in names else each
            for each in stage.measures
        )
        return replace(stage, measures=measures)

    return in_stage(record, stage_name, changed)


@pytest.fixture
def compared(tmp_path):
    def compare(record, baseline):
        now, then = saved_run(tmp_path / "now", record), saved_run(tmp_path / "then", baseline)
        (host,) = api.report(now.path, baseline=then.path).hosts.values()
        return host

    return compare


def regression(host):
    (finding,) = (each for each in host.findings if each.code == "regression")
    assert host.verdict == "fail"
    return finding


@pytest.mark.parametrize(
    ("server", "number"),
    [(s, n) for s in ("steady", "stepped") for n in range(1, 11) if (s, n) != ("stepped", STEP)],
)
def test_a_healthy_run_passes_against_the_one_before(compared, server, number):
    after, before = (run(f"healthy-{each}", server) for each in (number, number - 1))
    assert compared(after, before).verdict == "pass"


@pytest.mark.parametrize("number", range(1, 11))
def test_noise_fails_no_healthy_run(compared, number):
    after, before = (run(f"healthy-{each}", "noisy") for each in (number, number - 1))
    assert compared(after, before).verdict in ("pass", "warn")


@pytest.mark.parametrize("baseline", range(11))
@pytest.mark.parametrize("number", [1, 2, 3])
@pytest.mark.parametrize("server", ["steady", "stepped"])
def test_launches_that_cost_more_fail_against_every_healthy_run(compared, server, number, baseline):
    host = compared(run(f"slowed-{number}", server), run(f"healthy-{baseline}", server))
    assert "launch" in regression(host).message


@pytest.mark.parametrize("baseline", range(11))
@pytest.mark.parametrize("number", [1, 2, 3])
def test_noise_gives_launches_that_cost_more_no_plain_pass(compared, number, baseline):
    host = compared(run(f"slowed-{number}", "noisy"), run(f"healthy-{baseline}", "noisy"))
    assert host.verdict in ("warn", "fail")


@pytest.mark.parametrize(("launch", "verdict"), [(1.3, "warn"), (1.1, "pass")])
@pytest.mark.parametrize("spell", [1.15, 1.69])
def test_a_spell_that_slowed_every_call_of_the_baseline_hides_no_slow_launch(
    compared, spell, launch, verdict
):
    before = slower(run("healthy-0", "steady"), "probe-launch", spell)
    calls = "launch", "launch-cores-busy", "launch-core-0-busy"
    host = compared(slower(run("healthy-1", "steady"), "probe-launch", launch, calls), before)
    assert host.verdict == verdict
    assert any("had slowed the baseline" in f.message for f in host.findings) == (verdict == "warn")


def test_a_lasting_loss_fails_and_its_advice_names_the_server(compared):
    after, before = run(f"healthy-{STEP}"), run(f"healthy-{STEP - 1}")
    assert ABOUT_GUESTS in regression(compared(after, before)).advice


def test_a_host_that_is_not_known_to_be_a_guest_is_not_told_of_one(compared):
    after, before = run(f"healthy-{STEP}"), run(f"healthy-{STEP - 1}")
    assert ABOUT_GUESTS not in regression(compared(replace(after, node=None), before)).advice


@pytest.mark.parametrize(
    ("stage", "factor"), [("probe-pairs", 0.89), ("probe-copies", 0.55), ("probe-launch", 3)]
)
def test_other_guests_are_not_named_beside_a_loss_that_they_cannot_cause(compared, stage, factor):
    after = slower(slower(run("healthy-1"), "probe-launch", 1.6), stage, factor)
    assert ABOUT_GUESTS not in regression(compared(after, run("healthy-0"))).advice
