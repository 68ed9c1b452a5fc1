"""Checks how retests and sign-offs treat the stage `collective`, which not every run can have."""

from dataclasses import replace

import pytest

from fleetburn.delivery.signoff.scope import unmet_stages
from fleetburn.delivery.signoff.text import signoff_text
from fleetburn.model.finding import FailedStage, Finding
from fleetburn.model.host_run import Card, CardFigures, CardWork, HostRun, Machine, RunFinding
from fleetburn.model.limits import Limits
from fleetburn.model.node.state import NodeRecord, NodeState, NotRead
from fleetburn.plan.options import make_plan
from fleetburn.verdict.standing.host import standing
from fleetburn.verdict.standing.ledger import Ledger
from support.delivery import burn, whole_plan

STAGE = "collective-all-reduce"
QUICK = make_plan({"profile": "quick"})
ONLY_COLLECTIVE = make_plan({"profile": "quick", "stages": "collective"})
COLLECTIVES = tuple(spec.stage_name() for spec in ONLY_COLLECTIVE.stages)


def run(*findings, plan=QUICK, gpus=4, tested=None, skipped=(), rate=400.0):
    cards = tuple(Card(f"GPU-{n}", n, "H100", f"GPU-{n}") for n in range(tested or gpus))
    figures = CardFigures({STAGE: rate}, {}, 700, None, None, None, 0, {}, {})
    work = (CardWork(True, skipped),) * len(cards)
    placed = HostRun("a", "", 0, 1, True, False, plan, Limits(), Machine(gpus), cards, work)
    return replace(placed, findings=findings, figures=(figures,) * len(cards))


def failure(code, gpu=None, stage=STAGE, limit=None, needs="nothing"):
    stages = (FailedStage(stage, None, limit),) if stage else ()
    return RunFinding(Finding(code, "fail", gpu, "it failed", stages=stages), needs)


def stands(*runs, required=None):
    ledger = Ledger(replace(each, at=n) for n, each in enumerate(runs))
    return standing(ledger, "a", required)


def blocking(*runs, required=None):
    return " | ".join(f.message for f in stands(*runs, required=required).findings if f.blocks)


def test_a_run_from_before_the_stage_keeps_its_name_and_says_what_it_lacks(delivery):
    delivery.run(burn("a"))
    delivery.run(burn("lone", serials=["only"]))
    signoff = delivery.signoff(required=whole_plan())
    assert {(h.verdict, h.passed.profile) for h in signoff.hosts.values()} == {("pass", "quick")}
    assert [gap.hosts for gap in signoff.not_covered if "collective" in gap.what] == [["a"]]
    assert [gap.hosts for gap in signoff.not_covered if "units" in gap.what] == [["a", "lone"]]
    assert "Not covered on a: collective, which joined" in signoff_text(signoff, None)
    assert "Not covered on 2 hosts: units, which joined" in signoff_text(signoff, None)


def test_a_run_that_left_the_stage_out_is_only_part_of_its_profile(delivery):
    delivery.run(replace(burn("a"), ports=()))
    assert delivery.signoff().hosts["a"].passed.profile == "part of quick"
    assert delivery.standing(required=whole_plan()) == ("incomplete", {"not_run"})


def test_a_host_that_cannot_list_its_ports_is_not_taken_for_an_old_run(delivery):
    node = NodeRecord(NodeState(unread=(NotRead("cpu", "the CPUs", "there is no /sys"),)))
    delivery.run(replace(burn("a"), node=node))
    assert delivery.signoff().hosts["a"].passed.profile == "part of quick"
    assert delivery.standing(required=whole_plan()) == ("incomplete", {"not_run"})


@pytest.mark.parametrize(
    "options",
    [{"profile": {"stages": [{"kind": "units", "duration": 11}]}}, {"stages": "units"}],
)
def test_an_old_run_does_not_meet_a_plan_that_asks_for_a_newer_stage(delivery, options):
    delivery.run(burn("a"))
    assert delivery.standing(required=make_plan(options)) == ("incomplete", {"not_run"})


@pytest.mark.parametrize("kind", ["units", "collective"])
def test_a_retest_by_an_old_release_clears_nothing_that_a_newer_stage_may_have_shown(kind):
    newer = tuple(spec.stage_name() for spec in QUICK.stages if spec.kind == kind)
    before = replace(QUICK, stages=tuple(spec for spec in QUICK.stages if spec.kind != kind))
    old, crash = replace(run(plan=before), predates=newer), failure("crash", 1, stage=None)
    assert "did not run" in blocking(run(crash), old)
    assert not blocking(replace(old, findings=(crash,)), old)


def test_a_host_without_nccl_passes_the_profile_unless_the_stage_was_asked_for():
    without = run(skipped=COLLECTIVES)
    passed = stands(without, required=QUICK)
    assert not passed.findings
    (gap,) = unmet_stages({"a": passed.proofs})
    assert gap.what == "collective, which was skipped"
    assert "did not run" in blocking(without, required=ONLY_COLLECTIVE)
    assert not unmet_stages({"a": stands(run(gpus=1, skipped=COLLECTIVES)).proofs})


@pytest.mark.parametrize(
    "found", [failure("wrong_result"), failure("hang", 1), failure("xid", 1, stage=None)]
)
def test_a_retest_without_nccl_clears_nothing_that_the_stage_may_have_shown(found):
    assert "did not run" in blocking(run(found), run(skipped=COLLECTIVES))
    assert not blocking(run(found), run())


@pytest.mark.parametrize("gpu", [None, 1])
def test_its_failure_is_cleared_by_the_stage_alone_but_only_on_all_gpus(gpu):
    failed = run(failure("wrong_result", gpu))
    assert not blocking(failed, run(plan=ONLY_COLLECTIVE))
    assert "the last retest did not clear this" in blocking(failed, run(tested=2))


def test_a_slow_host_must_reach_the_rate_at_which_it_failed_and_needs_no_peers():
    failed = run(failure("slow", limit=380, needs="fleet"), rate=300)
    assert "still below 380" in blocking(failed, run(rate=350))
    assert not blocking(failed, run(rate=400))


def test_a_hosts_regression_needs_a_baseline_from_before_it():
    failed = run(failure("regression", needs="baseline"))
    assert "no baseline" in blocking(failed, run())
    assert not blocking(failed, replace(run(), baseline_at=0.5))


@pytest.mark.parametrize(("gpus", "is_cleared"), [(1, True), (4, False)])
def test_a_lone_gpu_spends_the_stages_time_on_the_others(gpus, is_cleared):
    others = (s for s in QUICK.stages if s.stage_name() not in COLLECTIVES)
    before = replace(QUICK, stages=tuple(replace(s, duration_s=s.duration_s / 0.9) for s in others))
    failed = run(failure("xid", 0, stage=None), plan=before, gpus=gpus)
    assert (not blocking(failed, run(gpus=gpus))) == is_cleared
