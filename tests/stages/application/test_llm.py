"""Tests what is special about the stage LLM, without PyTorch."""

from dataclasses import replace

import pytest

from fleetburn import api
from fleetburn.errors import UsageError
from fleetburn.model.limits import Limits
from fleetburn.model.plan import Programs
from fleetburn.plan.fit import fit_to_host
from fleetburn.plan.options import make_plan
from fleetburn.report.write import write_reports
from fleetburn.stages.application.definition import ApplicationSpec
from fleetburn.stages.application.pytorch.messages import Prepared, Steps, Trained, Yardstick
from fleetburn.stages.application.share import share_measures
from fleetburn.stages.application.training import TrainingStage
from fleetburn.stages.base import Go, Work
from fleetburn.store import codec
from fleetburn.verdict.judge import judge
from support.application_records import GST, host, ran, refused
from support.burns import the_host
from support.commands import fleetburn, serious
from support.records import saved_run

LLM = ApplicationSpec(10, "llm")


def names(**options):
    return [stage.stage_name() for stage in make_plan(options).stages]


def measured(model_tflops=400, bare_tflops=700, **fields):
    measures = share_measures([model_tflops * 1e12], [bare_tflops * 1e12])
    return ran(LLM, model_tflops, measures=measures, **fields)


def test_it_comes_last_in_its_profile_so_that_the_others_keep_their_seeds():
    assert names(profile="applications")[-1] == names(stages="applications")[-1] == "LLM"
    assert names(stages="llm") == ["LLM"]


def test_the_share_is_the_models_rate_over_the_bare_one_and_is_sent_once(tmp_path, program_context):
    def printing(*messages):
        return "; ".join(f"echo '{codec.dumps(each)}'" for each in messages)

    start = printing(Yardstick(10**9, (7e14, 8e14, 9e14)), Prepared("v1", "small", "0", True, 0.8))
    episode = printing(*(Steps(s, 200_000) for s in (0.4, 0.5, 1.0)), Trained("ab", 9.0, 2.0))
    program = tmp_path / "python"
    program.write_text(f"#!/bin/sh\n{start}\nwhile read line; do {episode}; done\n")
    program.chmod(0o755)
    stage = TrainingStage(LLM, program_context(programs=Programs(pytorch=str(program))))
    first, again = (sum(stage.run(Go(1, 0), lambda: False), Work()) for _ in range(2))
    assert [(m.name, m.median, m.unit, m.repeats) for m in first.measures] == [
        ("share-of-bare-bf16", 50, "%", 6),
        ("bare-bf16", 800, "TFLOP/s", 3),
    ]
    assert again.amount
    assert not again.measures


def test_a_card_without_bf16_skips_it_and_can_pass(tmp_path, burn_arguments):
    stages = [{"kind": "gemm", "duration": 2}, {"kind": "LLM", "duration": 2}]
    profile = codec.dumps({"stages": stages})
    done = fleetburn(*burn_arguments(gpus=1, model="t4"), "--profile", profile)
    assert (done.status, serious(the_host(tmp_path))) == (0, set())
    assert "LLM: bf16 needs compute capability 8.0, and this GPU has 7.5" in done.out
    signed = fleetburn("signoff", tmp_path / "run", cwd=tmp_path)
    assert (signed.status, "which was skipped" in signed.out) == (0, False)


def test_a_card_without_bf16_is_refused_if_nothing_else_would_run():
    plan = make_plan({"stages": "LLM"})
    assert fit_to_host(plan, {0: 80}).stages == plan.stages
    with pytest.raises(UsageError, match=r"GPU 1 can run no stage .* has 7\.0"):
        fit_to_host(plan, {0: 80, 1: 70})


@pytest.mark.parametrize("stage", [refused(LLM, "the GPU is out of memory"), measured(used=0)])
def test_a_card_with_bf16_that_did_not_run_it_is_incomplete_and_has_no_share(stage):
    result = judge([host("a", [ran(GST), stage])], Limits()).hosts["a"]
    assert result.verdict == "incomplete"
    assert not result.probes


@pytest.mark.parametrize(
    ("after", "verdict"), [(measured(bare_tflops=800), "pass"), (measured(360), "fail")]
)
def test_a_baseline_fails_a_slower_training_but_not_a_higher_bare_rate(tmp_path, after, verdict):
    then, now = (
        saved_run(tmp_path / str(at), host("a", [stage], started_at=at)).path
        for stage, at in ((measured(), 1e9), (after, 2e9))
    )
    assert api.report(now, baseline=then).verdict == verdict


@pytest.mark.parametrize(("ports", "verdict"), [(None, "pass"), ((), "warn")])
def test_only_a_baseline_of_the_first_release_may_lack_it(tmp_path, ports, verdict):
    before = replace(host("a", [ran(GST)], started_at=1e9), ports=ports)
    after = host("a", [ran(GST), measured()], started_at=2e9)
    then, now = saved_run(tmp_path / "then", before), saved_run(tmp_path / "now", after)
    assert api.report(now.path, baseline=then.path).verdict == verdict


def test_the_page_calls_its_figures_neither_probes_nor_collectives(tmp_path):
    run = saved_run(tmp_path, host("a", [measured()]))
    write_reports(run, {})
    page = (run.path / "report.html").read_text(encoding="utf-8")
    assert "<h2>Applications</h2>" in page
    assert "shares of the bare rate, which only a baseline can judge" in page
    assert "collectives are listed" not in page
