"""Judges real probes of a virtual machine whose server became slower after the fourth run."""

from dataclasses import replace

import pytest

from fleetburn import api
from fleetburn.store.records import read_record
from support.commands import DATA
from support.records import saved_run

STEP = 4
ABOUT_GUESTS = "other guests of its server"


def run(name):
    return read_record(DATA / f"shared-server-runs/stepped/{name}.json")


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


@pytest.mark.parametrize("number", [each for each in range(1, 11) if each != STEP])
def test_a_healthy_run_passes_against_the_one_before(compared, number):
    assert compared(run(f"healthy-{number}"), run(f"healthy-{number - 1}")).verdict == "pass"


@pytest.mark.parametrize("baseline", range(11))
@pytest.mark.parametrize("number", [1, 2, 3])
def test_launches_that_cost_more_fail_against_every_healthy_run(compared, number, baseline):
    host = compared(run(f"slowed-{number}"), run(f"healthy-{baseline}"))
    assert "launch" in regression(host).message


def test_a_lasting_loss_fails_and_its_advice_names_the_server(compared):
    after, before = run(f"healthy-{STEP}"), run(f"healthy-{STEP - 1}")
    assert ABOUT_GUESTS in regression(compared(after, before)).advice


def test_a_host_that_is_not_known_to_be_a_guest_is_not_told_of_one(compared):
    after, before = run(f"healthy-{STEP}"), run(f"healthy-{STEP - 1}")
    assert ABOUT_GUESTS not in regression(compared(replace(after, node=None), before)).advice


def slower(record, stage_name, factor):
    def changed(stage):
        measures = tuple(replace(each, median=each.median * factor) for each in stage.measures)
        return replace(stage, measures=measures) if stage.workload.name == stage_name else stage

    (gpu,) = record.gpus
    return replace(record, gpus=(replace(gpu, stages=tuple(map(changed, gpu.stages))),))


@pytest.mark.parametrize(
    ("stage", "factor"), [("probe-pairs", 0.89), ("probe-copies", 0.55), ("probe-launch", 3)]
)
def test_other_guests_are_not_named_beside_a_loss_that_they_cannot_cause(compared, stage, factor):
    after = slower(slower(run("healthy-1"), "probe-launch", 1.6), stage, factor)
    assert ABOUT_GUESTS not in regression(compared(after, run("healthy-0"))).advice
