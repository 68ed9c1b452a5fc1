"""Tests `fleetburn bundle`."""

import json
import re
import shutil

import pytest

from support.burns import ONE_STAGE, bug_report_script, reading, unpacked
from support.commands import DATA, alive, read_json, serious, wait_for, write_yaml
from support.forked import fleetburn

RAW_LINE = "[ 88.1] NVRM: Xid (PCI:{gpu}): 48, pid=1, name=x, DBE \x1b[2J"


@pytest.fixture(scope="module")
def failed_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("failed")
    faults = [
        {"gpu": 1, "kind": "log_line", "line": RAW_LINE},
        {"gpu": 1, "kind": "slow", "factor": 0.93},
        {"gpu": 1, **reading("ecc_uncorrected", before=2, after=3)},
    ]
    host = write_yaml(folder / "host.yml", {"gpus": 2, "speed": 100, "faults": faults})
    done = fleetburn("burn", "--simulate", host, *ONE_STAGE, "--tolerance", "5", cwd=folder)
    assert "fleetburn bundle" in done.out
    return folder


@pytest.fixture
def bundle(failed_run, tmp_path):
    def make(script, *arguments):
        env = {"PATH": bug_report_script(tmp_path, script)}
        done = fleetburn("bundle", "--output", tmp_path, *arguments, cwd=failed_run, env=env)
        assert done.status == 0
        return unpacked(done.out.strip())

    return make


def test_it_holds_what_a_vendor_asks_for_and_its_command_repeats_the_failure(
    bundle, failed_run, tmp_path
):
    files = bundle("echo facts > nvidia-bug-report.log.gz")
    (host,) = read_json(next(failed_run.glob("fleetburn-runs/*/report.json")))["hosts"].values()
    faulty, summary = host["gpus"][1], files["summary.txt"]
    for text in (
        faulty["serial"],
        faulty["uuid"],
        faulty["pci_address"],
        "GPU 1: FAILED",
        "SIMULATED",
    ):
        assert text in summary
    assert re.search(r"^20\d\d-\d\d-\d\dT[\d:]{8}Z .* GPU 1 +Xid 48", files["timeline.txt"], re.M)
    assert (
        "[ 88.1] NVRM: Xid (PCI:0000:11:00.0): 48, pid=1, name=x, DBE  [2J" in files["kernel.log"]
    )
    assert re.search(r"ecc_uncorrected +2 +3 +3", files["counters.txt"])
    assert re.search(r"gemm-bf16, TFLOP/s +6[78]\d\.\d +6[23]\d\.\d", files["neighbours.txt"])
    assert files["nvidia-bug-report.log.gz"] == "facts\n"

    for name, text in files.items():
        (tmp_path / name).write_text(text)
    command = re.search(r"^  fleetburn (burn .*)", summary, re.M)[1].split()
    again = json.loads(fleetburn(*command, "--json", cwd=tmp_path).out)
    assert [serious(each) for each in again["hosts"].values()] == [serious(host)]
    assert ("slow", "fail", 1) in serious(host)  # by the run's own tolerance
    assert "leave out --gpus" in fleetburn(*command, "--gpus", "0", cwd=tmp_path).err


def test_a_script_that_freezes_is_stopped_and_what_it_wrote_is_kept(bundle, tmp_path):
    script = f"echo half > nvidia-bug-report.log.gz; sleep 300 & echo $! > {tmp_path}/pid; wait"
    files = bundle(script, "--bug-report-timeout", "2s")
    assert "incomplete: nvidia-bug-report.sh did not finish in 2 s" in files["summary.txt"]
    assert files["nvidia-bug-report.log.gz"] == "half\n"
    wait_for(lambda: not alive(int((tmp_path / "pid").read_text())))


def test_a_script_that_refuses_is_quoted(bundle):
    files = bundle("echo 'ERROR: Please run as root.'; exit 1")
    assert "ended with status 1: ERROR: Please run as root." in files["summary.txt"]


@pytest.mark.parametrize("run", sorted(DATA.glob("format-*/*")), ids=lambda path: path.name)
def test_any_stored_host_can_be_bundled_and_never_with_another_machines_report(run, tmp_path):
    env = {"PATH": bug_report_script(tmp_path, "echo facts > nvidia-bug-report.log.gz")}
    name = next(iter(read_json(run / "report.json")["hosts"]))
    done = fleetburn("bundle", run, "--host", name, "--output", tmp_path, env=env)
    files = unpacked(done.out.strip())
    assert "has to be run on that host" in files["summary.txt"]
    assert "nvidia-bug-report.log.gz" not in files


def test_it_explains_a_passed_run_a_missing_run_and_an_unknown_host(tmp_path):
    run = shutil.copytree(DATA / "format-2/h100-pass", tmp_path / "run")
    done = fleetburn("bundle", run)
    assert (done.status, done.out, "No host" in done.err) == (0, "", True)
    assert "did you mean localhost" in fleetburn("bundle", run, "--host", "locahost").err
    assert fleetburn("bundle", cwd=tmp_path).status == 2
