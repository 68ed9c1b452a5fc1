"""Checks which runs keep the baseline that `burnin_report_baseline` gave."""

import shutil

import pytest

from fleetburn.errors import UsageError
from support.fake_fleet import FakeFleet
from support.records import gpu, host, saved_run


@pytest.fixture
def before(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved_run(tmp_path / "before", host("a", [gpu()]), host("b", [gpu()])).path


@pytest.fixture
def fleet(before):
    fleet = FakeFleet("a", "b")
    fleet.begin(report_baseline="before")
    fleet.launch()
    return fleet


def kept(fleet):
    baseline = fleet.jobs.folder.baseline()
    return baseline and sorted(baseline.files)


@pytest.mark.parametrize("only", [None, "a"])
def test_attaching_keeps_the_baseline_unless_told_otherwise(fleet, before, only):
    shutil.rmtree(before)
    fleet.begin(only=only)
    assert kept(fleet) == ["a.json", "b.json"]
    fleet.begin(only=only, report_baseline=False)
    assert kept(fleet) is None


def test_the_same_command_attaches_when_the_run_took_its_baselines_folder(before):
    fleet = FakeFleet("a", "b")
    for _ in range(2):
        fleet.begin(report_dir="before", report_baseline="before")
        fleet.launch()
        assert kept(fleet) == ["a.json", "b.json"]


@pytest.mark.parametrize(("only", "expected"), [("a", ["a.json", "b.json"]), ("ab", None)])
def test_a_retest_has_the_baseline_of_its_run_and_a_new_run_has_none(fleet, only, expected):
    fleet.report()
    (fleet.jobs.folder.path / "failed-hosts.txt").write_text("a\n")
    fleet.begin(only=only)
    assert kept(fleet) == expected


@pytest.mark.parametrize(
    ("variables", "why"),
    [
        ({"report_baseline": "typo"}, "holds no records"),
        ({"report_baseline": True}, ""),
        ({"report_baseline": "before", "simulate": {"gpus": 1}}, "a simulated GPU and a real one"),
    ],
)
def test_a_bad_baseline_is_refused_before_a_run_is_opened(before, variables, why):
    with pytest.raises(UsageError, match=f"burnin_report_baseline.*{why}"):
        FakeFleet("a").begin(**variables)
    assert list(before.parent.iterdir()) == [before]
