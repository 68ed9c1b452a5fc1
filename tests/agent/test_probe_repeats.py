"""A burn measures a probe again when it is worse than the baseline."""

import shutil
from dataclasses import replace

import pytest

from fleetburn import api
from fleetburn.agent.gpu_run import GpuRun
from fleetburn.agent.probe_repeats import ProbeRepeats
from fleetburn.agent.remeasure import StageOutcome
from fleetburn.agent.telemetry.stage_meter import StageMeter
from fleetburn.model.limits import Limits
from fleetburn.stages.probe.definition import ProbeSpec
from fleetburn.store.records import read_record
from fleetburn.verdict.baseline.excerpt import earlier_probes
from support.commands import read_json, serious, write_yaml
from support.forked import fleetburn, fork_workers

SLOW = {"gpu": 1, "kind": "slow", "factor": 1 / 1.3}
HOST = {"gpus": 2, "speed": 1000}
REGRESSED = ("regression", "fail", 1)


def spell(seconds):
    """Each measurement takes a GPU 2 s."""
    return {"gpu": 1, "kind": "spell", "factor": 1 / 1.69, "duration": seconds}


def burn(folder, *faults, more=()):
    path = write_yaml(folder.with_suffix(".yml"), HOST | {"faults": list(faults)})
    stages = ("--profile", "upgrade", "--stages", "probe-launch")
    return fleetburn("burn", 4, *stages, "--simulate", path, "--output", folder, *more)


def judged(folder):
    (host,) = read_json(folder / "report.json")["hosts"].values()
    return host


def record_in(folder):
    return read_record(next(folder.glob("records/*.json")))


def repeats_in(folder):
    return [len(gpu.stages[0].remeasurements) for gpu in record_in(folder).gpus]


@pytest.fixture(scope="module")
def baseline(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repeats") / "before"
    assert burn(folder).status == 0
    return folder


def test_a_spell_passes_and_the_reports_show_each_figure(baseline, tmp_path):
    run, renamed = tmp_path / "run", shutil.copytree(baseline, tmp_path / "renamed")
    next(renamed.glob("records/*")).rename(renamed / "records/another-name.json")
    done = burn(run, spell(4.1), more=("--baseline", renamed))
    assert (done.status, judged(run)["verdict"], repeats_in(run)) == (0, "pass", [0, 2])
    against = judged(run)["baseline"]
    again = next(each for each in against["remeasured"] if each["name"] == "launch")
    assert again["values"] == pytest.approx([4.1, 4.1, 2.45], rel=0.03)
    compared = next(c for c in against["figures"] if (c["gpu"], c["name"]) == (1, "launch"))
    assert (compared["after"], compared["result"]) == (again["values"][-1], "same")
    for text in (done.out, (run / "report.html").read_text()):
        assert "recovered when measured again" in text
        assert ", then " in text

    # As a baseline, this run must not hide a slow driver behind its spell.
    burn(tmp_path / "next", SLOW, more=("--baseline", run))
    assert serious(judged(tmp_path / "next")) == {REGRESSED}


def test_launches_that_always_cost_30_percent_more_fail_even_after_a_spell(baseline, tmp_path):
    done = burn(tmp_path / "run", SLOW, spell(2.1), more=("--baseline", baseline))
    assert serious(judged(tmp_path / "run")) == {REGRESSED}
    assert repeats_in(tmp_path / "run") == [0, 3]
    assert "It was measured again" in done.out


@pytest.fixture
def burn_in_a_spell(baseline, tmp_path, monkeypatch):
    """Give a burn in this process, which would pass if nothing disturbed its repeat."""
    fork_workers(monkeypatch)

    def run():
        options = {"profile": "upgrade", "stages": "probe-launch", "baseline": baseline}
        api.burn(4, output=tmp_path, simulate=HOST | {"faults": [spell(2.1)]}, **options)
        return serious(judged(tmp_path))

    return run


@pytest.mark.parametrize("end", [GpuRun.stop, lambda run: run.worker.kill()])
def test_a_repeat_that_is_cut_short_clears_nothing(burn_in_a_spell, monkeypatch, end):
    add_work, repeat, repeating = StageMeter.add_work, GpuRun.repeat, []

    def note_repeat(run):
        repeating.append(run)
        repeat(run)

    def end_at_first_work(meter, work, at_s):
        if repeating:
            end(repeating[0])  # all that the worker has sent since is lost
        else:
            add_work(meter, work, at_s)

    monkeypatch.setattr(GpuRun, "repeat", note_repeat)
    monkeypatch.setattr(StageMeter, "add_work", end_at_first_work)
    assert REGRESSED in burn_in_a_spell()


def test_a_wrong_result_in_a_repeat_fails(burn_in_a_spell, monkeypatch):
    add_work = StageMeter.add_work

    def wrong_once_measured(meter, work, at_s):
        add_work(meter, replace(work, wrong=int(bool(meter.total.measures))), at_s)

    monkeypatch.setattr(StageMeter, "add_work", wrong_once_measured)
    assert ("wrong_result", "fail", 1) in burn_in_a_spell()


def slower(record, factor):
    gpu = record.gpus[0]
    measures = tuple(replace(m, median=m.median * factor) for m in gpu.stages[0].measures)
    return [StageOutcome(gpu.identity, None, replace(gpu.stages[0], measures=measures))]


def pauses(repeats, seconds, outcomes, count=4):
    spec = ProbeSpec(seconds, "launch")
    return [repeats.wait_s for done in range(count) if repeats.schedule(spec, outcomes, done, 1)]


def test_the_pauses_double_and_a_gpu_that_stays_worse_gets_no_more(baseline):
    record = record_in(baseline)
    repeats = ProbeRepeats(earlier_probes([record]), Limits(), lambda: 0)
    assert pauses(repeats, 24, slower(record, 1.1)) == []
    assert pauses(repeats, 24, slower(record, 1.3)) == [12, 24, 48]
    assert pauses(repeats, 6, slower(record, 1.3)) == [0, 0, 0]


def test_repeats_add_at_most_five_minutes_to_a_run(baseline):
    record = record_in(baseline)
    repeats = ProbeRepeats(earlier_probes([record]), Limits(), lambda: 0)
    waits = [pauses(repeats, 3600, slower(record, 1.3), count=3) for _ in range(3)]
    assert waits == [[15, 30, 60], [15, 30], []]  # each is followed by 30 s of load


def test_the_host_goes_by_the_limits_of_the_run(baseline):
    record = record_in(baseline)
    limits = Limits(models={"H100": {"regression_latency_percent": 5}})
    repeats = ProbeRepeats(earlier_probes([record]), limits, lambda: 0)
    assert pauses(repeats, 1, slower(record, 1.1)) == [2, 4, 8]
