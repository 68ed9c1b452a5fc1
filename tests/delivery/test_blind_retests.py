"""Checks that a retest which could not have shown a fault does not clear it."""

from dataclasses import replace

import pytest

from fleetburn.model.events import KernelLog
from fleetburn.model.plan import Expected
from fleetburn.plan.retest import Inheritance
from fleetburn.store.records import read_record
from fleetburn.store.run_folder import RunFolder
from support import forked
from support.checksums import (
    WRONG,
    in_first_stage,
    with_digest,
    with_later_operands,
    with_other_library,
)
from support.commands import DATA, write_yaml
from support.delivery import burn, declared, reading, slow, standing, throttled, wrong, xid
from support.records import in_stage

PASS = ("pass", set())


def with_log(record, unreadable=None):
    return replace(record, kernel_log=KernelLog(unreadable))


def without(**telemetry):
    return lambda gpu: replace(gpu, telemetry=replace(gpu.telemetry, **telemetry))


def uncorrected(gpu):
    return replace(gpu, after=replace(gpu.after, ecc_uncorrected=2))


def rounds_differently(gpu):
    def changed(stage):
        return replace(stage, ballots=tuple(replace(b, digest="0" * 16) for b in stage.ballots))

    return replace(gpu, stages=(changed(gpu.stages[0]), *gpu.stages[1:]))


def unknown_burn(*arguments, **more):
    """Return a record whose checksums only a vote can judge."""
    return with_other_library(burn(*arguments, **more))


def left_open(report):
    return " ".join(f.message for f in report.hosts["a"].findings if f.code == "not_cleared")


@pytest.mark.parametrize(
    ("fault", "blinded", "said"),
    [
        (uncorrected, reading(ecc_mode=0), "ECC was off"),
        (xid(48), reading(ecc_mode=0), "ECC was off"),
        (uncorrected, reading(ecc_uncorrected=None), "ecc_uncorrected was not read"),
        (reading(remap_pending=1), reading(remap_pending=None), "remap_pending was not read"),
        (reading(pcie_width=4), reading(pcie_width=None), "pcie_width was not read"),
        (throttled, without(clock_events=None), "clock events were not read"),
        (throttled, reading(power_limit_w=400), "power limit was lowered"),
        (wrong(), reading(power_limit_w=400), "power limit was lowered"),
    ],
)
def test_what_showed_the_fault_must_still_be_there(delivery, fault, blinded, said):
    assert delivery.run(burn("a", faults={1: fault})).verdict == "fail"
    assert said in left_open(delivery.run(burn("a", faults={1: blinded}), retest=True))
    assert delivery.standing()[0] == "fail"
    assert standing(delivery.run(burn("a"), retest=True)) == PASS


@pytest.mark.parametrize(("at_first", "verdict"), [(None, "fail"), ("not root", "pass")])
def test_the_kernel_log_is_needed_if_the_failed_run_had_it(delivery, at_first, verdict):
    delivery.run(with_log(burn("a", faults={1: xid()}), at_first))
    delivery.run(with_log(burn("a"), "not root"), retest=True)
    assert delivery.standing()[0] == verdict


@pytest.mark.parametrize(("at_first", "verdict"), [(None, "fail"), (700, "fail"), (600, "pass")])
def test_a_lower_power_limit_is_a_repair_only_if_it_was_declared(delivery, at_first, verdict):
    delivery.run(burn("a", faults={1: throttled}, **declared(power_limit=at_first)))
    capped = dict.fromkeys(range(4), reading(power_limit_w=600))
    delivery.run(burn("a", faults=capped, **declared(power_limit=600)))
    assert delivery.standing()[0] == verdict


@pytest.mark.parametrize("gpus", [2, 4], ids=["a tie", "outvoted"])
@pytest.mark.parametrize("peers", [[], [{"stages": "memory"}]], ids=["no peer", "other stages"])
def test_a_checksum_is_cleared_only_by_another_vote(delivery, gpus, peers):
    serials, sick = list("wxyz"[:gpus]), {1: rounds_differently}
    first = delivery.run(unknown_burn("a", serials, sick)).verdict
    assert first == ("fail" if gpus > 2 else "incomplete")
    for alone in range(2):
        others = (unknown_burn("b", **each) for each in peers)
        assert left_open(
            delivery.run(unknown_burn("a", serials, sick, gpus=(alone,)), *others, retest=True)
        )
    assert delivery.standing()[0] == first
    assert delivery.run(unknown_burn("a", serials), retest=True).exit_status == 0


@pytest.mark.parametrize("gpus", [1, 4])
def test_a_known_checksum_is_cleared_by_giving_it_even_alone_and_by_nothing_else(delivery, gpus):
    serials = list("wxyz"[:gpus])
    assert delivery.run(burn("a", serials, {0: with_digest})).verdict == "fail"
    peer = unknown_burn("b", serials=[f"b-{each}" for each in serials])
    agreeing = delivery.run(unknown_burn("a", serials), peer, retest=True)
    assert "it was not asked for the known checksum 9c70bf1fee55d88d" in left_open(agreeing)
    assert delivery.standing()[0] == "fail"
    assert delivery.run(burn("a", serials, gpus=(0,))).verdict == "pass"
    assert delivery.standing() == ("warn", {"earlier_wrong_result"})


def test_another_known_checksum_of_the_stage_does_not_clear_the_one_that_differed(delivery):
    def without_that_question(gpu):
        return in_first_stage(gpu, lambda stage: replace(stage, ballots=stage.ballots[1:]))

    assert delivery.run(burn("a", ["x"], {0: with_digest})).verdict == "fail"
    assert left_open(delivery.run(burn("a", ["x"], {0: without_that_question}), retest=True))


@pytest.mark.parametrize("stage", ["gemm-bf16", "combined"])
def test_the_same_checksum_from_another_stage_does_not_clear_it(delivery, stage):
    record = replace(read_record(DATA / "h200-runs/node-cuda12.json"), host="a")

    def with_ballots(change):
        return in_stage(record, stage, lambda each: replace(each, ballots=change(each.ballots)))

    sick = with_ballots(lambda ballots: (replace(ballots[0], digest=WRONG), *ballots[1:]))
    assert delivery.run(sick).verdict == "fail"
    assert f"of {stage}," in left_open(delivery.run(with_ballots(lambda _: ()), retest=True))
    assert not left_open(delivery.run(with_ballots(tuple), retest=True))


def test_a_known_checksum_does_not_clear_what_peers_showed_beside_it(delivery):
    def later(digest):
        return lambda gpu: with_later_operands(gpu, digest)

    healthy = dict.fromkeys(range(4), later("1"))
    sick = healthy | {3: lambda gpu: with_digest(later("2")(gpu))}
    assert delivery.run(burn("a", None, sick)).verdict == "fail"
    assert left_open(delivery.run(burn("a", None, {3: later("2")}, gpus=(3,)), retest=True))
    assert delivery.run(burn("a", None, healthy), retest=True).exit_status == 0


def test_a_host_of_another_model_is_no_peer(delivery):
    def renamed(gpu):
        return replace(gpu, identity=replace(gpu.identity, name="NVIDIA H100 PCIe"))

    narrow = dict.fromkeys(range(4), reading(pcie_width=8))
    delivery.run(burn("a", faults=narrow), *map(burn, "bcd"))
    delivery.run(burn("a", faults=narrow), burn("e", faults=dict.fromkeys(range(4), renamed)))
    assert delivery.standing()[0] == "fail"


def test_a_warning_beside_peers_stands_after_a_run_without_them(delivery):
    delivery.run(burn("a", faults={1: slow(0.92)}))
    delivery.run(burn("a", faults={1: slow(0.92)}, gpus=(1,)))
    assert delivery.standing() == ("warn", {"slow"})
    delivery.run(burn("a"))
    assert delivery.standing() == PASS


def test_a_fault_that_every_host_had_is_cleared_beside_the_same_hosts(delivery):
    narrow = dict.fromkeys(range(4), reading(pcie_width=8))
    first = delivery.run(
        burn("a", faults=narrow), *(burn(n, faults={0: reading(pcie_width=4)}) for n in "bc")
    )
    assert [host.verdict for host in first.hosts.values()] == ["fail"] * 3
    assert delivery.run(*map(burn, "abc"), retest=True).verdict == "pass"
    assert delivery.signoff().verdict == "pass"


@pytest.mark.parametrize(
    ("sick", "excused", "excuse"),
    [
        (reading(pcie_width=8), reading(pcie_width=8), {"pcie_width": 8}),
        (throttled, reading(power_limit_w=400), {"power_limit": 400}),
        (uncorrected, reading(ecc_mode=0), {"ecc": False}),
    ],
    ids=["link", "power", "ECC"],
)
def test_the_next_retest_does_not_inherit_an_excuse(delivery, sick, excused, excuse):
    delivery.run(burn("a", faults={1: sick}))
    weaker = burn("a", faults=dict.fromkeys(range(4), excused), **declared(**excuse))
    assert left_open(delivery.run(weaker, retest=True))
    first, second = map(RunFolder, delivery.runs)
    Inheritance.read(first, ["a"]).save(second)
    assert Inheritance.read(second, ["a"]).plans["a"].expected == Expected()


@pytest.mark.parametrize("output", ["retest", "worse"])
def test_the_commands_retest_keeps_the_baseline(tmp_path, output):
    def burned(folder, factor, *more):
        faults = [{"gpu": 0, "kind": "slow", "factor": factor}]
        host = write_yaml(tmp_path / "host.yml", {"speed": 60, "faults": faults})
        common = "burn", "--stages", "gemm-bf16", "--simulate", host, "--output", folder
        return forked.command("fleetburn", *common, *more, cwd=tmp_path).status

    assert burned("good", 1) == 0
    assert burned("worse", 0.92, "--baseline", "good") == 1
    assert burned(output, 1, "--fleet", "worse") == 0
