"""Tests which repeats clear a loss, on a real H100's launches with a slowdown multiplied in."""

import itertools
from dataclasses import replace

import pytest

from fleetburn import api
from fleetburn.model.limits import Limits
from fleetburn.model.record import Remeasurement
from fleetburn.store.records import read_record
from fleetburn.verdict.baseline.excerpt import earlier_probes, has_open_loss
from fleetburn.verdict.baseline.figures import compare_figures
from fleetburn.verdict.baseline.pairs import Pair
from fleetburn.verdict.baseline.rule import without_variant
from support.commands import DATA
from support.records import saved_run


def probe_of(name, probe="probe-launch"):
    record = read_record(DATA / "upgrade-runs" / name / "records/h100.json")
    return next(each for each in record.gpus[0].stages if each.workload.name == probe)


VIRTUAL = read_record(DATA / "h100-runs/probes-cuda12.json").node
RECORD = read_record(DATA / "upgrade-runs/launch/records/h100.json")  # it has only that stage
RUNS = {kind: [probe_of(f"{kind}-{n}") for n in range(1, 6)] for kind in ("run", "short")}
USUAL = RUNS["run"][0]


def scaled(stage, server=1.0, launch=1.0, spread=1.0):
    def changed(m):
        factor = server * (launch if without_variant(m.name) == "launch" else 1)
        return replace(m, median=m.median * factor, spread=m.spread * factor * spread)

    return replace(stage, measures=tuple(map(changed, stage.measures)))


def repeated(first, *repeats):
    return replace(first, remeasurements=tuple(Remeasurement(0, s.measures) for s in repeats))


def record_with(*stages, node=VIRTUAL):
    return replace(RECORD, gpus=(replace(RECORD.gpus[0], stages=stages),), node=node)


def regresses(before, *after, node=VIRTUAL):
    then, now = record_with(before), record_with(*after, node=node)
    entries, _, _ = compare_figures(now, Pair(now.gpus[0], then.gpus[0], then), Limits())
    return any(entry.result == "regression" for entry in entries)


def fails(before, *after):
    failed = regresses(before, *after)
    if failed and len(after) == 1:  # the host must not have stopped repeating
        assert has_open_loss(*earlier_probes([record_with(before)]), *after, Limits())
    return failed


@pytest.mark.parametrize("kind", RUNS)
def test_real_runs_recover_from_a_spell_and_hide_no_slow_driver_that_was_caught(kind):
    for before, first in itertools.permutations(RUNS[kind], 2):
        others = [run for run in RUNS[kind] if run is not before and run is not first]
        assert fails(before, scaled(first, 1.69))
        assert not fails(before, repeated(scaled(first, 1.69), *others))
        slowed = [scaled(run, launch=1.3) for run in (first, *others)]
        assert fails(before, repeated(*slowed)) == fails(before, slowed[0])


@pytest.mark.parametrize("noise", [1.15, 1.69])
def test_a_repeat_on_a_quieter_server_than_the_baselines_hides_no_loss(noise):
    before = scaled(USUAL, noise)
    assert fails(before, repeated(scaled(before, launch=1.3), scaled(USUAL, launch=1.3)))
    assert not fails(before, repeated(scaled(before, 1.3), USUAL))


def test_a_loss_does_not_slip_into_a_wide_spread_of_the_baseline():
    before = scaled(USUAL, spread=3)  # the noise of `launch-cores-busy` is now 28%
    assert fails(before, repeated(scaled(USUAL, launch=1.32), scaled(USUAL, launch=1.26)))


def test_a_latency_that_comes_only_just_within_its_limit_must_do_so_twice():
    before = scaled(USUAL, spread=0.1)
    slow, near, normal = (scaled(before, launch=factor) for factor in (1.3, 1.15, 1.05))
    assert fails(before, repeated(slow, slow, near, slow))
    assert not fails(before, repeated(slow, near, slow, near))
    assert not fails(before, repeated(slow, slow, normal))
    assert not fails(before, *[repeated(slow, near, near)] * 2), "a profile that runs it twice"


def test_the_finding_says_why_a_repeat_within_the_limit_did_not_count(compared):
    before = scaled(USUAL, spread=0.1)
    slow, near = (scaled(before, launch=factor) for factor in (1.3, 1.15))
    hosts = compared([repeated(slow, slow, near), repeated(slow, slow, slow)], before)
    assert ["not enough to clear it" in host.findings[0].message for host in hosts] == [True, False]


def test_a_loss_that_stays_keeps_its_confirmation():
    others_fine = [
        slow if slow.name == "launch-cores-busy" else usual
        for slow, usual in zip(scaled(USUAL, 1.3).measures, USUAL.measures, strict=True)
    ]
    repeat = replace(USUAL, measures=tuple(others_fine))
    assert not fails(USUAL, repeat)
    assert fails(USUAL, repeated(scaled(USUAL, launch=1.3), repeat))


@pytest.mark.parametrize(
    "measures",
    [
        (),
        USUAL.measures[:2],
        tuple(replace(each, unit="ms") for each in USUAL.measures),
        scaled(USUAL, 0).measures,
        scaled(USUAL, 1.3, spread=100).measures,
    ],
    ids=["empty", "partial", "other unit", "zero", "wild"],
)
def test_an_unusable_repeat_clears_nothing(measures):
    assert fails(USUAL, repeated(scaled(USUAL, 1.69), replace(USUAL, measures=measures)))


def test_a_repeat_speaks_only_for_its_own_run_of_a_stage():
    slow = scaled(USUAL, 1.3)
    recovered, lasting = repeated(slow, USUAL), repeated(slow, slow)
    assert fails(USUAL, recovered, lasting, lasting)
    assert not fails(USUAL, recovered, recovered, USUAL)


def at_best(stage, quiet):
    """Give the stage's best rounds the medians of another."""
    pairs = zip(stage.measures, quiet.measures, strict=True)
    return replace(stage, measures=tuple(replace(m, best_sixth=q.median) for m, q in pairs))


STEADY = at_best(USUAL, USUAL)
SHARED_CORE = at_best(scaled(USUAL, 1.6), USUAL)


@pytest.fixture
def compared(tmp_path):
    """Give a function that judges one host for each later stage, all with the same baseline."""

    def host(number, stage, at):
        record = record_with(stage)
        identity = replace(record.gpus[0].identity, uuid=f"GPU-{number}", serial=str(number))
        gpus = (replace(record.gpus[0], identity=identity),)
        return replace(record, host=f"h{number}", gpus=gpus, boot=None, started_at=at)

    def compare(later, before):
        then = saved_run(tmp_path / "then", *(host(n, before, 1e9) for n in range(len(later))))
        now = saved_run(tmp_path / "now", *(host(n, each, 2e9) for n, each in enumerate(later)))
        return list(api.report(now.path, baseline=then.path).hosts.values())

    return compare


@pytest.mark.parametrize("before", [STEADY, scaled(USUAL, spread=0.1)], ids=["new", "released"])
def test_a_loss_that_spares_the_best_rounds_warns_and_says_so(compared, before):
    lasting = repeated(*[SHARED_CORE] * 4)
    (host,) = compared([lasting], before)
    assert (host.verdict, host.findings[0].code) == ("warn", "unclear")
    assert "best rounds matched the baseline's, so another guest may" in host.findings[0].message


def test_the_best_rounds_of_any_repeat_count():
    slow = at_best(scaled(USUAL, 1.6), scaled(USUAL, 1.6))
    assert fails(STEADY, repeated(slow, slow, slow))
    assert not fails(STEADY, repeated(slow, slow, SHARED_CORE))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (STEADY, at_best(scaled(USUAL, 1.6), scaled(USUAL, launch=1.15))),
        (STEADY, at_best(scaled(USUAL, 2.1), USUAL)),
        (STEADY, at_best(scaled(USUAL, 1.6), scaled(USUAL, 0))),
        (STEADY, scaled(USUAL, 1.6, spread=20)),
        (SHARED_CORE, at_best(scaled(USUAL, 1.6, launch=1.3), scaled(USUAL, launch=1.3))),
        (
            at_best(scaled(USUAL, 1.6), scaled(USUAL, 1.6)),
            at_best(scaled(USUAL, 1.6, launch=1.3), scaled(USUAL, launch=1.3)),
        ),
        (
            at_best(scaled(USUAL, 1.6), scaled(USUAL, 1.6)),
            at_best(scaled(USUAL, 1.6 * 1.3), scaled(USUAL, 1.3)),
        ),
    ],
    ids=[
        "the best rounds are slow too",
        "slower than a shared core",
        "zero",
        "not recorded",
        "a baseline on a shared core",
        "a baseline that had no quiet round",
        "the same, and every call is slow",
    ],
)
def test_the_best_rounds_excuse_no_other_loss(before, after):
    assert fails(before, repeated(after, after))


def test_only_a_virtual_machine_can_share_its_cores():
    reading = VIRTUAL.before
    bare_metal = replace(reading, platform=replace(reading.platform, is_virtual=False))
    unread = replace(reading, platform=None)
    assert not fails(STEADY, SHARED_CORE)
    for node in None, *(replace(VIRTUAL, before=each) for each in (bare_metal, unread)):
        assert regresses(STEADY, SHARED_CORE, node=node)


def test_most_tries_must_be_no_slower_than_a_shared_core():
    far_slower = at_best(scaled(USUAL, 5), scaled(USUAL, 5))
    assert fails(STEADY, repeated(SHARED_CORE, far_slower, far_slower, far_slower))
    assert not fails(STEADY, repeated(far_slower, SHARED_CORE, SHARED_CORE, SHARED_CORE))


@pytest.mark.parametrize(("sizes", "is_link"), [(range(2**19), False), (range(2**19, 2**30), True)])
def test_a_shared_core_does_not_excuse_a_link_that_is_slow_at_times(sizes, is_link):
    usual = scaled(probe_of("run-1", "probe-copies"), spread=0.1)
    halved = (
        replace(m, median=m.median * (0.52 if m.size in sizes else 1)) for m in usual.measures
    )
    after = at_best(replace(usual, measures=tuple(halved)), usual)
    assert regresses(at_best(usual, usual), after, node=None)
    assert regresses(at_best(usual, usual), after) == is_link


def test_a_loss_at_times_fails_if_most_hosts_have_it(compared):
    hosts = compared([SHARED_CORE, SHARED_CORE, STEADY], STEADY)
    assert [host.verdict for host in hosts] == ["fail", "fail", "pass"]
    assert "but most GPUs got worse" in hosts[0].findings[0].message
    assert "other guests of its server" in hosts[0].findings[0].advice
