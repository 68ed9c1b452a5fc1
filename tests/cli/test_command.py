"""Tests `fleetburn` as a process, with real workers on simulated GPUs."""

import itertools
import json
import os
import pty
import signal
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from fleetburn import api
from fleetburn.model.stage_types import rate_names
from support import commands
from support.burns import ONE_STAGE, reading, started, the_host
from support.commands import (
    alive,
    children,
    environment,
    finish,
    read_json,
    serious,
    start_fleetburn,
    without_gpu,
    write_yaml,
)
from support.forked import fleetburn


def test_healthy_gpus_of_every_model_pass(burn_arguments, tmp_path):
    done = commands.fleetburn(
        *burn_arguments(model=["h100", "a100", "l40s", "t4", "rtx4090"], gpus=5), "--json"
    )
    report = json.loads(done.out)
    assert done.out == (tmp_path / "run/report.json").read_text()
    assert (done.status, report["format"], report["verdict"], report["simulated"]) == (
        0,
        1,
        "pass",
        True,
    )
    rates = the_host(tmp_path)["rates"]
    first = [next(rate["stage"] for rate in rates if rate["gpu"] == gpu) for gpu in range(5)]
    assert first == ["gemm-bf16"] * 3 + ["gemm-fp16", "gemm-bf16"]
    assert {rate["stage"] for rate in rates if rate["gpu"] == 0} == set(rate_names())
    pairs = [(rate["gpu"], rate["peer"]) for rate in rates if rate["stage"] == "links-peer"]
    assert sorted(pairs) == list(itertools.permutations(range(5), 2))
    assert "simulated" in (tmp_path / "run/junit.xml").read_text()


KINDS = ["gemm", "compute", "memory", "links", "pulse"]


@pytest.mark.parametrize(
    ("fault", "code", "severity"),
    [
        ({"kind": "slow", "factor": 0.87}, "slow", "fail"),
        ({"kind": "slow", "factor": 0.915, "stage": "gemm"}, "slow", "warn"),
        ({"kind": "slow", "factor": 0}, "slow", "fail"),
        ({"kind": "corrupt", "how": "bit"}, "wrong_result", "fail"),
        ({"kind": "corrupt", "how": "nan"}, "wrong_result", "fail"),
        ({"kind": "corrupt", "how": "always"}, "wrong_result", "fail"),
        *(({"kind": "corrupt", "stage": name}, "wrong_result", "fail") for name in KINDS),
        *(({"kind": "slow", "factor": 0.7, "stage": name}, "slow", "fail") for name in KINDS[1:4]),
        ({"kind": "slow", "factor": 0.88, "stage": "links"}, None, None),
        ({"kind": "slow", "factor": 0.5, "stage": "pulse"}, None, None),
        ({"kind": "clock_event", "bits": 0x24, "share": 0.5}, "thermal_throttle", "fail"),
        ({"kind": "clock_event", "bits": 0x40, "share": 0.005}, "thermal_throttle", "warn"),
        ({"kind": "clock_event", "bits": 0x88}, "hardware_slowdown", "fail"),
        ({"kind": "clock_event", "bits": 0x105}, None, None),
        ({"kind": "hang"}, "hang", "fail"),
        ({"kind": "crash"}, "crash", "fail"),
        ({"kind": "lost"}, "gpu_missing", "fail"),
        ({"kind": "xid", "code": 79}, "xid", "fail"),
        ({"kind": "xid", "code": 79, "when": "before"}, None, None),
        (reading("ecc_uncorrected", before=0, after=1), "ecc", "fail"),
        (reading("ecc_uncorrected", before=None, after=None), None, None),
        (reading("pcie_width", after=8), "pcie_link", "fail"),
        (reading("memory_c", after=99), "overheat", "fail"),
        (reading("core_c", after=None), "not_read", "incomplete"),
        (reading("busy", before=True), "busy", "incomplete"),
        (reading("mig", before=1), "mig", "incomplete"),
    ],
    ids=str,
)
def test_a_fault_is_found_on_its_gpu_alone(burn_arguments, tmp_path, fault, code, severity):
    timeout = ["--hang-timeout", "5"] if code == "hang" else []
    # Telemetry finds these faults whatever the stage, so one stage is enough.
    only_read = fault["kind"] in ("clock_event", "xid") or code in ("ecc", "overheat", "not_read")
    stages = ONE_STAGE if only_read else []
    done = fleetburn(*burn_arguments({"gpu": 1, **fault}), *timeout, *stages)
    host = the_host(tmp_path)
    assert serious(host) == ({(code, severity, 1)} if code else set())
    assert done.status == {"fail": 1, "incomplete": 3}.get(severity, 0)
    assert host["gpus"][0]["verdict"] == "pass"
    suite = ElementTree.parse(tmp_path / "run/junit.xml").getroot()
    assert (suite.get("failures"), suite.get("errors")) == (
        str(int(done.status == 1)),
        str(int(done.status == 3)),
    )


@pytest.mark.parametrize(
    "fault", [{"kind": "slow", "factor": 0.8}, {"kind": "corrupt", "how": "always"}]
)
def test_gpus_that_are_all_equally_bad_all_fail(burn_arguments, tmp_path, fault):
    assert fleetburn(*burn_arguments({"gpu": "all", **fault})).status == 1
    assert [gpu["verdict"] for gpu in the_host(tmp_path)["gpus"]] == ["fail", "fail"]


def test_a_flipped_bit_fails_the_gpu_and_is_disclosed(burn_arguments, tmp_path):
    done = fleetburn(*burn_arguments(), "--flip-bit", "1")
    assert (done.status, serious(the_host(tmp_path))) == (1, {("wrong_result", "fail", 1)})
    assert "flipped on purpose" in done.out


def test_chosen_gpus_and_the_expected_number(burn_arguments, tmp_path):
    arguments = [*burn_arguments({"gpu": 1, "kind": "crash"}, gpus=3), "--gpus", "0,2"]
    assert fleetburn(*arguments, "--expect-gpus", "3").status == 0
    assert [gpu["index"] for gpu in the_host(tmp_path)["gpus"]] == [0, 2]
    assert fleetburn(*arguments, "--expect-gpus", "4", *ONE_STAGE).status == 1
    assert serious(the_host(tmp_path)) == {("gpu_missing", "fail", None)}


def test_a_host_with_no_gpu_fails(burn_arguments, tmp_path):
    assert fleetburn(*burn_arguments(gpus=0)).status == 1
    assert serious(the_host(tmp_path)) == {("gpu_missing", "fail", None)}


def test_stages_run_in_order_and_one_that_a_card_cannot_run_is_listed(burn_arguments, tmp_path):
    stages = [{"kind": "gemm", "duration": 20, "precision": name} for name in ("fp64", "fp8")]
    profile = write_yaml(tmp_path / "profile.yml", {"stages": stages})
    done = fleetburn(*burn_arguments(model=["h100", "a100"]), "--profile", profile)
    host = the_host(tmp_path)
    assert [(r["gpu"], r["stage"]) for r in host["rates"]] == [
        (0, "gemm-fp64"),
        (0, "gemm-fp8"),
        (1, "gemm-fp64"),
    ]
    reason = "fp8 needs compute capability 8.9, and this GPU has 8.0"
    assert (done.status, host["skipped"]) == (
        0,
        [{"gpu": 1, "stage": "gemm-fp8", "reason": reason}],
    )
    assert f"GPU 1: gemm-fp8: {reason}" in done.out
    assert ElementTree.parse(tmp_path / "run/junit.xml").find(".//skipped").get("message") == reason


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_stops_the_load_and_leaves_a_record_that_does_not_pass(
    burn_arguments, tmp_path, number
):
    # The signal goes to the whole process group, as it does from a terminal.
    process = started([*burn_arguments(speed=1), "1h"], start_new_session=True)
    processes = children(process.pid)
    os.killpg(process.pid, number)
    assert finish(process, timeout=60).status == 3
    host = the_host(tmp_path)
    assert serious(host) == {("interrupted", "incomplete", None)}
    assert any(gpu["checked"] for gpu in host["gpus"])
    assert len(processes) == 3  # a worker for each GPU, and one that reads their sensors
    assert not any(map(alive, processes))


def test_a_closed_pipe_does_not_lose_the_record(burn_arguments, tmp_path):
    process = start_fleetburn(*burn_arguments(speed=30), *ONE_STAGE)
    process.stdout.close()
    assert (process.wait(timeout=120), process.stderr.read()) == (0, "")
    assert the_host(tmp_path)["verdict"] == "pass"


def test_a_pipe_gets_plain_lines_and_a_terminal_a_live_table(burn_arguments):
    arguments = burn_arguments(speed=30)
    piped = fleetburn(*arguments, *ONE_STAGE).out
    assert "\x1b" not in piped
    assert "GPU 1  gemm-" in piped

    ours, theirs = pty.openpty()
    command = [sys.executable, "-m", "fleetburn", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=theirs, env=environment(TERM="xterm", COLUMNS="100"))
    os.close(theirs)
    screen = b""
    while b"PASS" not in screen:
        screen += os.read(ours, 65536)
    assert process.wait() == 0
    os.close(ours)
    assert b"\x1b[1A" in screen  # it moves up to draw again
    assert b"Ctrl-C stops" in screen
    assert b"GPU 1" in screen


def test_a_run_is_judged_again_by_its_own_limits_or_by_others(burn_arguments, tmp_path):
    run = tmp_path / "run"
    slow = burn_arguments({"gpu": 1, "kind": "slow", "factor": 0.8})
    assert fleetburn(*slow, "--tolerance", "35 %").status == 0
    saved = (run / "report.json").read_text()
    assert fleetburn("report", run, "--json").out == saved
    assert (
        fleetburn("report", run, "--tolerance", "10", "--output", tmp_path / "strict").status == 1
    )
    assert read_json(tmp_path / "strict/report.json")["verdict"] == "fail"
    limits = write_yaml(tmp_path / "limits.yml", {"core_limit_c": "50 C"})
    assert "overheat" in fleetburn("report", run, "--limits", limits).out
    assert (run / "report.json").read_text() == saved


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["soon"], "'soon' is not a duration"),
        (["--gpus", "0,5"], "there is no GPU 5: this host has GPUs 0 to 1"),
        (["--flip-bit", "2"], "there is no GPU 2"),
        (["--profile", "sock"], "did you mean soak?"),
        (["--profile", "absent.yml"], "cannot read absent.yml"),
        (["--precision", "fp7"], "--precision"),
        (["--memory", "81GiB"], "82944 MiB of memory were asked for, but 81664 MiB are free"),
        (["--memory", "120%"], "the most is 100%"),
        (["--size", "1000"], "--size"),
        (["--size", "32768", "--memory", "10%"], "size 32768 in bf16 needs 24610 MiB"),
        (["--stages", "memory", "--memory", "1MiB"], "needs 16 MiB of memory, but gets 1 MiB"),
        (["--stages", "links-peer", "--gpus", "1"], "no stage of this profile: it needs a second"),
        (["--tolerance", "-3"], "--tolerance"),
        (["--expect-gpus", "eight"], "--expect-gpus"),
        (["--output", "/dev/null/run"], "cannot write to /dev/null/run"),
    ],
)
def test_wrong_usage_gets_one_line_and_writes_nothing(burn_arguments, tmp_path, arguments, message):
    done = fleetburn(*burn_arguments(), *arguments, "--json")
    assert (done.status, done.out) == (2, "")
    assert message in done.err.splitlines()[-1]
    assert not (tmp_path / "run").exists()


def test_a_gpu_that_skips_the_first_stage_still_refuses_before_any_load(burn_arguments, tmp_path):
    stages = [
        {"kind": "gemm", "duration": 5, "precision": "fp8"},
        {"kind": "memory", "duration": 5, "memory": "20GiB"},
    ]
    profile = write_yaml(tmp_path / "profile.yml", {"stages": stages})
    done = fleetburn(*burn_arguments(model=["h100", "t4"]), "--profile", profile)
    assert (done.status, "checked" in done.out, (tmp_path / "run").exists()) == (2, False, False)


@pytest.mark.parametrize("asking", [["--precision", "bf16"], ["--stages", "gemm-bf16,pulse"]])
def test_a_precision_that_was_asked_for_is_refused_if_a_card_lacks_it(
    burn_arguments, tmp_path, asking
):
    done = fleetburn(*burn_arguments(model=["h100", "t4"]), *asking)
    assert (done.status, (tmp_path / "run").exists()) == (2, False)
    assert "GPU 1: bf16 needs compute capability 8.0, and this GPU has 7.5" in done.err


def test_software_throttling_can_be_tolerated(burn_arguments, tmp_path):
    hot = burn_arguments({"gpu": 0, "kind": "clock_event", "bits": 0x20}, gpus=1)
    assert fleetburn(*hot, *ONE_STAGE, "--tolerate-software-throttling").status == 0
    assert serious(the_host(tmp_path)) == {("thermal_throttle", "warn", 0)}


def test_a_wrong_nvml_path_is_named(tmp_path):
    done = fleetburn("burn", "--nvml-lib-path", "/absent/nvml.so", cwd=tmp_path)
    assert (done.status, "cannot load NVML from /absent/nvml.so" in done.err) == (2, True)


@pytest.mark.parametrize("value", ["", "none", "false"])
def test_asking_for_a_simulation_never_burns_real_gpus(tmp_path, value):
    assert fleetburn("burn", "--simulate", value, cwd=tmp_path).status == 2


@without_gpu
@pytest.mark.parametrize("command", ["burn", "check", "list", "selftest"])
def test_without_a_gpu_nothing_passes_and_nothing_is_simulated(tmp_path, command):
    done = fleetburn(command, cwd=tmp_path)
    assert done.status in (1, 3)
    assert done.text.count("no NVIDIA") == 1
    assert "SIMULATED" not in done.text


def test_list(tmp_path):
    host = write_yaml(tmp_path / "host.yml", {"model": ["t4", "h100"]})
    gpus = json.loads(fleetburn("list", "--simulate", host, "--json").out)["gpus"]
    assert [gpu["name"] for gpu in gpus] == ["Tesla T4", "NVIDIA H100 80GB HBM3"]
    table = fleetburn("list", "--simulate", host).out
    assert gpus[1]["uuid"] in table
    assert "SIMULATED" in table
    assert {*KINDS, "quick", "acceptance", "soak"} <= set(fleetburn("list", "--stages").out.split())


def test_the_python_api(tmp_path):
    host = {"gpus": 2, "speed": 100, "faults": [{"gpu": 0, "kind": "slow", "factor": 0.8}]}
    report = api.burn("30s", output=tmp_path, simulate=host)
    (host_report,) = report.hosts.values()
    assert [(finding.code, finding.gpu) for finding in host_report.findings] == [("slow", 0)]
    assert (report.exit_status, api.report(tmp_path)) == (1, report)
    assert api.report(tmp_path, tolerance=40).verdict == "pass"
    with pytest.raises(api.UsageError, match="duration"):
        api.burn(-1, output=tmp_path)
