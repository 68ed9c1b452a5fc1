"""Today's code opens and judges stored runs as each release did, and uses its baselines."""

import json

import pytest

from compatibility import observe
from compatibility.compare import assert_kept, comparable_report, without_later_columns
from compatibility.make_runs import APPLICATION_STAGES, MODELLED_STAGES, fault
from compatibility.versions import RELEASES, TODAY
from fleetburn import api
from fleetburn.store.records import read_record
from support import forked
from support.commands import DATA, read_json, serious, write_yaml

RUNS = [
    pytest.param(release, name, id=f"{release.name}-{name}")
    for release in RELEASES
    for name in release.stored_runs
]


@pytest.mark.parametrize(("origin", "name"), RUNS)
def test_a_stored_run_has_the_same_report_but_for_its_wording(origin, name):
    done = TODAY.command("fleetburn", "report", ".", "--json", cwd=DATA / name)
    expected = origin.stored_runs[name]
    assert_kept(
        origin,
        f"report of {name}",
        comparable_report(expected["report"]) | {"exit_status": expected["status"]},
        comparable_report(json.loads(done.out)) | {"exit_status": done.status},
    )


@pytest.mark.parametrize(("origin", "name"), RUNS)
def test_a_stored_record_opens_whole(origin, name, tmp_path):
    """A bundle holds the record as it was read, so whatever the reader drops is missing there."""
    stored = {path.stem: read_json(path) for path in (DATA / name).glob("records/*")}
    expected = stored | origin.stored_runs[name]["records"]
    for host, today in observe.records(TODAY, DATA / name, sorted(stored), tmp_path).items():
        record = {key: value for key, value in expected[host].items() if key != "checksum"}
        assert_kept(origin, f"record {name}/{host}", record, without_later_columns(record, today))


def test_the_stored_runs_show_every_finding_code(release):
    hosts = (
        host for run in release.stored_runs.values() for host in run["report"]["hosts"].values()
    )
    shown = {finding["code"] for host in hosts for finding in host["findings"]}
    assert shown == {*release.surface["finding codes"]}


def test_a_burn_does_the_same_work_and_gets_the_same_digests(release, released, tmp_path):
    """Both versions burn here, since digests depend on NumPy, and settings on the CPU."""
    host = write_yaml(tmp_path / "host.yml", {"gpus": 2, "speed": 100})
    stages = [*MODELLED_STAGES, *APPLICATION_STAGES]
    profile = write_yaml(tmp_path / "profile.yml", {"stages": stages})
    for version, output in ((released, "before"), (TODAY, "after")):
        arguments = ["--simulate", host, "--profile", profile, "--output", tmp_path / output]
        version.command("fleetburn", "burn", *arguments)
    before, after = observe.work(tmp_path / "before"), observe.work(tmp_path / "after")
    assert {"gemm-fp8", "links-peer", "probe-pairs", "GST-10k", "program-own"} <= {*before["GPU 1"]}
    assert_kept(release, "work", before, after)


@pytest.fixture
def burn_against_baseline(release, tmp_path, monkeypatch):
    """Burn the baseline's host node1 again, with its plan."""
    monkeypatch.setattr("socket.gethostname", lambda: "node1")
    forked.fork_workers(monkeypatch)

    def burn(*faults):
        host = {"gpus": 2, "speed": 100, "driver": "570.172.08", "faults": list(faults)}
        profile = write_yaml(tmp_path / "profile.yml", {"stages": MODELLED_STAGES})
        baseline = release.folder / "runs/baseline"
        api.burn(output=tmp_path, profile=profile, simulate=host, baseline=baseline)
        return read_json(tmp_path / "report.json")["hosts"]["node1"]

    return burn


def figures(host):
    keys = ("gpu", "stage", "name", "size", "peer", "unit", "before")
    return {tuple(figure[key] for key in keys) for figure in host["baseline"]["figures"]}


def test_an_unchanged_host_passes_against_the_released_baseline(release, burn_against_baseline):
    host = burn_against_baseline()
    assert (host["verdict"], host["baseline"]["differences"]) == ("pass", [])
    by_release = release.stored_runs[f"{release.name}/runs/regressions"]["report"]["hosts"]["node1"]
    assert figures(host) >= figures(by_release) != set()


def test_a_released_baseline_of_the_longest_profile_compares_in_every_round(released, tmp_path):
    """Today's profile has more stages, which must leave the others their seeds."""
    host = write_yaml(tmp_path / "host.yml", {"gpus": 1, "speed": 1000})
    burn = ("fleetburn", "burn", "100", "--profile", "soak", "--simulate", host, "--output")
    released.command(*burn, tmp_path / "then")
    TODAY.command(*burn, tmp_path / "now", "--baseline", tmp_path / "then")
    (now,) = read_json(tmp_path / "now/report.json")["hosts"].values()
    (gpu,) = read_record(next(tmp_path.glob("then/records/*.json"))).gpus
    assert now["verdict"] == "pass"
    assert now["baseline"]["digests"] == sum(len(stage.ballots) for stage in gpu.stages)


def test_a_slowed_host_is_a_regression_from_the_released_baseline(burn_against_baseline):
    host = burn_against_baseline(
        fault(0, "slow", factor=0.95, stage="gemm-bf16"),
        fault(1, "slow", factor=0.6, stage="probe-launch"),
    )
    assert serious(host) == {("regression", "fail", 0), ("regression", "fail", 1)}
    worse = [each for each in host["baseline"]["figures"] if each["result"] == "regression"]
    assert {(each["gpu"], each["stage"]) for each in worse} == {
        (0, "gemm-bf16"),
        (1, "probe-launch"),
    }
