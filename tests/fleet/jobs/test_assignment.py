"""Checks which hosts start, attach or stay out, and what each poll's answer means."""

import time
from dataclasses import replace

import pytest

from fleetburn.errors import UsageError
from fleetburn.fleet.jobs import timing
from fleetburn.fleet.jobs.answers import (
    FirstContact,
)
from fleetburn.fleet.jobs.assignment import RunAssignment
from fleetburn.fleet.jobs.state import JobStore
from fleetburn.fleet.settings import read_settings
from fleetburn.model.progress import Progress
from fleetburn.model.record import Record
from fleetburn.store import codec
from fleetburn.store.records import record_text
from support.fake_fleet import FakeFleet, packed


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fleet():
    fleet = FakeFleet("a", "b")
    assert fleet.begin() == {"a": "starts", "b": "starts"}
    fleet.launch()
    return fleet


BOTH_ATTACH, BOTH_START = {"a": "attaches", "b": "attaches"}, {"a": "starts", "b": "starts"}


@pytest.mark.parametrize("ended", [False, True])
@pytest.mark.parametrize("silent", [(), "a", "ab"])
def test_a_burn_is_attached_to_in_its_folder_until_it_has_a_report(fleet, ended, silent):
    first = fleet.jobs.folder.path
    fleet.end() if ended else None
    assert (fleet.begin(silent=silent), fleet.jobs.folder.path) == (BOTH_ATTACH, first)
    fleet.report()
    assert fleet.begin() == BOTH_START
    assert fleet.jobs.folder.path != first


def test_a_host_that_was_not_told_of_its_report_still_starts_a_new_burn(fleet):
    fleet.report(told=False)
    assert fleet.begin() == BOTH_START


def test_a_playbook_killed_while_it_told_the_hosts_starts_nothing(fleet):
    fleet.report("a")
    assert fleet.begin() == BOTH_ATTACH


def test_a_playbook_killed_between_two_starts_starts_only_the_rest():
    fleet = FakeFleet("a", "b")
    fleet.begin()
    fleet.launch("a")
    assert fleet.begin() == {"a": "attaches", "b": "starts"}
    assert fleet.begin("collect") == {"a": "attaches", "b": "stays out"}


@pytest.mark.parametrize("silent", [(), "ab"])
@pytest.mark.parametrize(
    "other", [{"duration": "2m"}, {"expect_gpus": 8}, {"simulate": {"gpus": 1}}, {"gpus": "0"}]
)
def test_another_plan_is_refused_and_a_restart_is_not(fleet, other, silent):
    fleet.end()
    with pytest.raises(UsageError, match=r"has another plan .*burnin_restart=true"):
        fleet.begin(silent=silent, **other)
    assert fleet.begin("stop", silent=silent, **other) == BOTH_ATTACH
    assert fleet.begin("collect", silent=silent) == BOTH_ATTACH
    assert fleet.begin(restart=True, **other) == BOTH_START


@pytest.mark.parametrize("driver", ["590.2", ""])
def test_yesterdays_result_does_not_answer_for_todays_driver(fleet, driver):
    fleet.end()
    fleet.change("a", driver=driver)
    with pytest.raises(UsageError, match=r"ran with driver 580\.1, and it now has"):
        fleet.begin(only="a")
    assert fleet.begin() == {"a": "stays out", "b": "attaches"}
    assert fleet.problems("a") == ["not_run"]


def test_a_host_that_restarted_without_its_driver_is_still_asked_for_its_burn(fleet):
    fleet.change_job("a", running=False)
    fleet.change("a", driver="", boot_id="another")
    assert fleet.begin() == BOTH_ATTACH


def test_another_account_does_not_start_a_second_burn(fleet):
    for name in fleet.names:
        fleet.change(name, state_dir="/other", job=None)
    for mode, restart in (("burnin", False), ("burnin", True), ("stop", False)):
        with pytest.raises(UsageError, match="keeps a burn in /state, and this playbook looks in"):
            fleet.begin(mode, restart=restart)


def test_hosts_of_the_same_names_elsewhere_have_no_part_in_it(fleet):
    other = FakeFleet("a", "b")
    assert other.begin(address="there", silent="b") == {"a": "starts", "b": "stays out"}


@pytest.mark.parametrize("given", [None, "run"])
def test_stopping_one_host_leaves_the_run_to_the_rest(given):
    fleet = FakeFleet("a", "b")
    fleet.begin(report_dir=given)
    fleet.launch()
    whole = fleet.jobs.folder
    assert fleet.begin("stop", only="a", report_dir=given) == {"a": "attaches"}
    fleet.report()
    assert (fleet.jobs.folder.hosts(), whole.hosts()) == (("a",), ("a", "b"))
    assert (fleet.begin(report_dir=given), fleet.jobs.folder.path) == (BOTH_ATTACH, whole.path)
    fleet.report()
    assert fleet.problems("a") == []


def test_a_run_that_never_got_all_its_hosts_back_does_not_answer_for_ever(fleet):
    fleet.begin(only="a")
    fleet.report()
    assert fleet.begin(only="a") == {"a": "starts"}


def test_the_record_of_a_burn_that_was_restarted_is_kept(fleet):
    first = fleet.jobs.folder
    fleet.end("a")
    fleet.poll("a")
    fleet.begin(only="a", restart=True)
    fleet.launch()
    assert fleet.begin() == BOTH_ATTACH
    assert fleet.jobs.get("a").live
    assert [*first.path.glob("records/a.json"), *first.path.glob("earlier/*/a.json")]


def test_a_lost_host_that_returns_is_collected_and_its_fleet_is_not_passed_again(fleet):
    first = fleet.jobs.folder.path
    fleet.lose("a")
    fleet.report()
    assert fleet.begin("collect") == BOTH_ATTACH
    assert fleet.jobs.folder.path != first
    fleet.report("b")
    assert fleet.begin(only="b") == {"b": "starts"}


@pytest.mark.parametrize(
    ("only", "given", "is_retest"),
    [("a", None, True), ("ab", None, False), ("b", None, False), ("a", "no", False)],
)
def test_hosts_that_all_failed_their_last_run_are_a_retest(fleet, only, given, is_retest):
    fleet.report()
    first = fleet.jobs.folder.path
    (first / "failed-hosts.txt").write_text("a\n")
    fleet.begin(only=only, report_fleet=given)
    assert fleet.fleet == (first if is_retest else None)


@pytest.mark.parametrize("silent", ["", "a"])
def test_a_run_that_another_controller_collected_answers_nothing(fleet, silent):
    fleet.end()
    for name in fleet.names:
        fleet.change_job(name, collected=True)
    assert fleet.begin(silent=silent) == {"a": "stays out" if silent else "starts", "b": "starts"}


def test_a_host_that_another_controller_missed_brings_back_no_old_passes(fleet):
    fleet.end()
    fleet.change_job("b", collected=True)
    assert fleet.begin() == {"a": "attaches", "b": "starts"}


@pytest.mark.parametrize(("boot_id", "part"), [("boot", "attaches"), ("repaired", "starts")])
def test_a_lost_host_starts_a_new_burn_if_it_has_been_off_and_never_sets_the_limits(boot_id, part):
    fleet = FakeFleet("a", "b")
    fleet.begin(report_tolerance=50)
    fleet.launch()
    fleet.lose("a")
    fleet.report()
    fleet.end("a")
    fleet.change("a", boot_id=boot_id)
    assert (fleet.begin(), fleet.limit("slow_percent")) == ({"a": part, "b": "starts"}, 10)


@pytest.mark.parametrize("given", [None, "run"])
def test_collecting_a_host_that_returned_keeps_what_was_known_of_the_silent(given):
    fleet = FakeFleet("a", "b", "c")
    fleet.begin(report_dir=given)
    fleet.launch()
    fleet.lose("a"), fleet.lose("b")
    fleet.report()
    fleet.begin("collect", silent="bc", report_dir=given)
    assert [fleet.problems(name) for name in "bc"] == [["host_lost"], []]


@pytest.mark.parametrize(
    ("variables", "percent"),
    [({}, 3), ({"report_tolerance": 10}, 10), ({"report_limits": {"retired_pages": 9}}, 3)],
)
@pytest.mark.parametrize("mode", ["burnin", "collect"])
def test_a_burn_keeps_each_limit_that_is_not_given_again(mode, variables, percent):
    fleet = FakeFleet("a")
    fleet.begin(report_tolerance=3)
    fleet.launch()
    fleet.begin(mode, **variables)
    assert fleet.limit("slow_percent") == percent


def test_a_retest_is_collected_without_its_limit_and_rerun_with_it():
    fleet = FakeFleet("a", "b")
    fleet.begin(report_dir="run")
    fleet.launch()
    fleet.report()
    (listed := fleet.jobs.folder.path / "failed-hosts.txt").write_text("a\n")
    fleet.begin("start", only="a", limit=f"@{listed}", report_dir="run")
    fleet.launch()
    assert listed.read_text() == "a\n"
    assert fleet.begin("collect", report_dir="run") == {"a": "attaches"}
    assert [path.name for path in fleet.jobs.folder.peers.iterdir()] == ["b.json"]


@pytest.mark.parametrize("by_its_list", [False, True])
def test_a_retest_that_was_killed_before_its_start_keeps_its_fleet(by_its_list):
    fleet = FakeFleet("a", "b")
    fleet.begin(report_dir="run")
    fleet.launch()
    fleet.report()
    (listed := fleet.jobs.folder.path / "failed-hosts.txt").write_text("a\n")
    for _ in range(3):
        fleet.begin(only="a", limit=f"@{listed}" if by_its_list else "a", report_dir="run")
        assert [path.name for path in fleet.jobs.folder.peers.iterdir()] == ["b.json"]


def test_a_stop_cancels_a_start_that_is_being_prepared():
    fleet = FakeFleet("a")
    fleet.begin()
    contact = FirstContact("here", 1, fleet.answers["a"])
    assert RunAssignment(
        "stop", {"a": read_settings({}, lambda v: v)}, {"a": contact}
    ).cancel_pending_starts() == ["a"]
    assert (fleet.jobs.get("a").status, fleet.problems("a")) == ("ended", ["not_run"])


def test_part_of_a_run_has_the_rest_as_peers(fleet):
    fleet.end()
    fleet.poll("b")
    fleet.begin("collect", only="a")
    assert [path.name for path in fleet.jobs.folder.peers.iterdir()] == ["b.json"]


def test_a_host_that_missed_a_restart_does_not_answer_with_its_old_burn(fleet):
    assert fleet.begin(restart=True, silent="a") == {"a": "stays out", "b": "starts"}
    fleet.launch()
    assert fleet.begin() == {"a": "stays out", "b": "attaches"}
    assert fleet.begin("stop")["a"] == "attaches"


@pytest.mark.parametrize("first_has_ended", [False, True])
def test_racks_that_share_a_folder_keep_their_cached_state(first_has_ended):
    fleet = FakeFleet("a", "b")
    for rack in fleet.names:
        fleet.begin("start", only=rack, report_dir="run", report_tolerance=3)
        fleet.launch()
        if first_has_ended:
            fleet.jobs.put(replace(fleet.jobs.get(rack), ends_at=time.time() - 1))
    assert fleet.begin("collect", silent="ab", report_dir="run") == BOTH_ATTACH
    assert fleet.limit("slow_percent") == 3


def test_a_playbook_does_not_take_a_newer_runs_jobs_for_its_own():
    fleet = FakeFleet("a")
    fleet.begin(report_dir="run")
    fleet.launch()
    first = JobStore(fleet.jobs.folder, {"a": fleet.jobs.get("a").id})
    assert first.get("a")
    fleet.begin(report_dir="run", restart=True)
    assert first.get("a") is None


def test_a_controller_that_slept_past_the_end_gives_a_silent_host_its_time(fleet):
    yesterday = time.time() - 86400
    asleep = {"status": "unreachable", "silent_since": yesterday, "ends_at": yesterday + 3600}
    fleet.jobs.put(replace(fleet.jobs.get("a"), **asleep))
    assert fleet.poll("a", failed=True, problem="unreachable").status == "unreachable"


def test_an_absurd_job_holds_up_only_its_own_host():
    fleet = FakeFleet("a", "b")
    fleet.begin(simulate={"speed": 7})
    fleet.launch()
    fleet.change_job("a", spec=fleet.answers["a"].job.spec.replace('"speed": 7', '"speed": 0'))
    fleet.change_job("b", progress=codec.dumps(Progress(0, "burning", 0, 1, 1e12, ())))
    assert fleet.begin("collect") == {"a": "stays out", "b": "attaches"}
    assert fleet.jobs.get("b").ends_at < time.time() + 2 * 86400


def test_a_saved_fleet_that_is_no_run_is_refused():
    with pytest.raises(UsageError, match="burnin_report_fleet: typo is not the folder of a run"):
        FakeFleet("a").begin(report_fleet="typo")


@pytest.mark.parametrize(
    "result",
    [
        {"record": "not Base64"},
        {"record": ["a list"]},
        {"record": packed("{}")},
        {"record": packed(" " * 2**26)},
        {"record": packed(record_text(Record("../b", "finished", False, None, None, (), ())))},
        {"answer": None},
        {"answer": '{"job": "{{ 6 * 7 }}"}'},
        {"answer": " " * 2**23},
    ],
    ids=range(8),
)
def test_an_unusable_answer_costs_only_that_host_its_verdict(fleet, result):
    fleet.end()
    assert fleet.poll("a", **result).status == "ended"
    assert fleet.problems("a") == ["bad_record"]
    assert [path.name for path in fleet.jobs.folder.records.iterdir()] == ["a.json"]


@pytest.mark.parametrize(
    ("boot_id", "uptime_s", "ends_in_s", "kind"),
    [
        ("another", 50, 99, "rebooted"),
        ("another", 50, -99, "not_run"),
        ("boot", 1e6, 99, "not_run"),
    ],
)
def test_a_job_that_is_gone_is_blamed_on_a_restart_only_if_that_came_in_the_burn(
    fleet, boot_id, uptime_s, ends_in_s, kind
):
    fleet.jobs.put(replace(fleet.jobs.get("a"), ends_at=time.time() + ends_in_s))
    fleet.change("a", job=None, boot_id=boot_id, uptime_s=uptime_s)
    assert fleet.begin() == BOTH_ATTACH
    fleet.poll("a")
    assert fleet.problems("a") == [kind]


def test_a_start_that_went_unanswered_is_followed_if_it_worked(fleet):
    silent = {"failed": True, "problem": "unreachable"}
    for name in fleet.names:
        unsure = replace(fleet.jobs.get(name), status="unreachable", seen=False)
        fleet.jobs.put(replace(unsure, advanced_at=time.time()))
    assert fleet.poll("a").seen
    assert (fleet.poll("b", **silent).status, fleet.problems("b")) == ("ended", ["unreachable"])


@pytest.mark.parametrize("groups", [2, 8, 63, 1000])
@pytest.mark.parametrize("duration_s", [60, 3600, 86400])
def test_a_ramp_has_steps_and_leaves_most_of_the_burn_in_common(groups, duration_s):
    assert 0 < timing.ramp_step_s(groups, duration_s) * (groups - 1) <= duration_s / 4 + 1e-9


@pytest.mark.parametrize(("profile", "status"), [("upgrade", "unreachable"), ("quick", "ended")])
def test_a_silent_host_is_not_lost_while_it_may_be_measuring_a_probe_again(profile, status):
    fleet = FakeFleet("a")
    fleet.begin(profile=profile)
    fleet.launch()
    late = time.time() - 200  # its planned end, and the first missed poll
    fleet.jobs.put(
        replace(fleet.jobs.get("a"), status="unreachable", ends_at=late, silent_since=late)
    )
    assert fleet.poll("a", failed=True, unreachable=True, msg="timed out").status == status
