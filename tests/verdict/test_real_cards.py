"""Holds the records of a real H100 and H200 to their known rates and their physical floors."""

from dataclasses import replace

import pytest

from fleetburn.model.limits import Limits
from fleetburn.store.records import read_record
from fleetburn.verdict.judge import judge
from support.commands import DATA
from support.fleets import at_speed, with_health


@pytest.fixture(params=["h100", "h200"])
def record(request):
    return read_record(DATA / f"rated-cards/{request.param}.json")


def judged(record, gpu):
    return judge([replace(record, gpus=(gpu,))], Limits()).hosts[record.host]


def of_unknown_model(gpu):
    return replace(gpu, identity=replace(gpu.identity, pci_id="ffff"))


def test_it_has_no_finding_and_every_rate_has_a_reference(record):
    host = judged(record, record.gpus[0])
    assert host.findings == ()
    for rate in host.rates:
        is_copy = rate.stage.startswith("links")
        assert rate.references == (("physical",) if is_copy else ("physical", "known"))
    assert judged(record, of_unknown_model(record.gpus[0])).verdict == "pass"


# These runs of `node` were given no folder for the stage `disk`.
WITHOUT_DISK_FOLDER = {
    DATA / "h100-runs/node-cuda12.json",
    DATA / "h200-runs/node-cuda12.json",
    DATA / "h200-runs/node.json",
}


@pytest.mark.parametrize(
    "path",
    sorted(DATA.glob("h[12]00-runs/*.json")),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_no_run_of_a_healthy_card_is_blamed(path):
    (host,) = judge([read_record(path)], Limits()).hosts.values()
    assert host.verdict == "pass"
    others = [each for each in host.findings if each.code != "not_compared"]
    expected = ["not_tested"] if path in WITHOUT_DISK_FOLDER else []
    assert [each.code for each in others] == expected
    assert all("disk" in each.message for each in others)


@pytest.mark.parametrize("reading", ["pcie_width", "pcie_generation"])
def test_a_copy_that_lost_its_floor_to_a_failed_reading_does_not_pass_silently(record, reading):
    gpu = with_health(record.gpus[0], **{reading: None}, unread={reading: "failed"})
    warnings = [each for each in judged(record, gpu).findings if each.severity == "warn"]
    assert [(each.code, "PCIe" in each.message) for each in warnings] == [("not_read", True)]


def test_a_quarter_of_any_rate_fails_on_a_lone_card_of_an_unknown_model(record):
    gpu = of_unknown_model(record.gpus[0])
    own = [each for each in gpu.stages if each.rate and not each.workload.is_copy]
    assert len(own) == 15
    for slow in own:
        stages = tuple(at_speed(each, 0.25) if each is slow else each for each in gpu.stages)
        (failure,) = (f for f in judged(record, replace(gpu, stages=stages)).findings if f.blocks)
        assert (failure.severity, failure.stages[0].stage) == ("fail", slow.workload.name)
