"""Tests fleetburn on GPU 0 of this machine, which must be healthy and idle."""

import json
import signal
import sys

import pytest

from fleetburn.model.stage_types import rate_names
from fleetburn.store.records import read_record
from support.burns import ONE_STAGE, the_host, the_record
from support.commands import (
    environment,
    finish,
    fleetburn,
    read_json,
    serious,
    start,
    start_fleetburn,
    wait_for,
    write_yaml,
)
from support.site import Site

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]


def burn(tmp_path, *arguments, **more):
    done = fleetburn("burn", "--json", "--output", tmp_path, *arguments, **more)
    (host,) = json.loads(done.out)["hosts"].values()
    return done.status, host


def test_every_stage_passes_in_the_shortest_of_runs(tmp_path):
    status, host = burn(tmp_path, "3", "--gpus", "0")
    assert (status, serious(host)) == (0, set())
    assert {each["stage"] for each in host["rates"] + host["skipped"]} >= set(rate_names())


def test_the_probes_measure_every_figure_and_repeat_their_digest(tmp_path):
    probes = ["3", "--gpus", "0", "--profile", "upgrade", "--stages", "probe"]
    status, host = burn(tmp_path / "before", *probes)
    assert (status, serious(host)) == (0, set())
    assert len(host["probes"]) >= 88
    assert all(each["median"] > 0 and each["repeats"] >= 5 for each in host["probes"])
    _, host = burn(tmp_path / "after", *probes, "--baseline", tmp_path / "before")
    assert host["baseline"]["digests"] == 1
    assert "wrong_result" not in {each["code"] for each in host["findings"]}


def test_the_check_finds_nothing_and_names_the_card():
    done = fleetburn("check", "--json", "--gpus", "0")
    (host,) = json.loads(done.out)["hosts"].values()
    assert (done.status, serious(host), host["gpus"][0]["loaded_s"]) == (0, set(), 0)
    declared = ["--expect-model", host["gpus"][0]["name"], "--expect-driver", host["driver"]]
    assert fleetburn("check", "--gpus", "0", *declared).status == 0
    assert fleetburn("check", "--gpus", "0", "--expect-power-limit", "1").status == 1


def test_a_killed_burn_frees_the_gpu_and_leaves_its_samples(tmp_path):
    process = start_fleetburn("burn", "60", "--gpus", "0", "--output", tmp_path / "run")
    next(line for line in process.stdout if "checked" in line)
    wait_for(lambda: the_record(tmp_path).gpus[0].loaded_s > 2)
    process.kill()
    finish(process)
    assert fleetburn("report", tmp_path / "run").status == 3
    assert the_record(tmp_path).gpus[0].telemetry.last_samples
    wait_for(lambda: fleetburn("check", "--gpus", "0").status == 0, timeout=15)


def test_the_load_stops_at_the_operators_temperature(tmp_path):
    status, host = burn(tmp_path, "30", "--gpus", "0", "--stop-temperature", "45")
    assert (status, serious(host)) == (1, {("overheat", "fail", 0)})
    assert host["gpus"][0]["loaded_s"] < 20


def test_a_process_that_joins_the_burn_is_named(tmp_path):
    process = start_fleetburn(
        "burn", "8", "--gpus", "0", *ONE_STAGE, "--memory", "50%", "--output", tmp_path / "run"
    )
    next(line for line in process.stdout if "checked" in line)
    code = "import cupy, time; cupy.zeros(1); time.sleep(60)"
    visitor = start([sys.executable, "-c", code])
    try:
        assert finish(process).status == 3
    finally:
        visitor.kill()
    assert serious(the_host(tmp_path)) == {("busy", "incomplete", 0)}


def test_other_sizes_operands_and_little_memory_raise_no_false_alarm(tmp_path):
    variants = [
        {"size": 1024},
        {"size": 3328, "operands": "uniform"},
        {"memory": "400MiB"},
    ]
    stages = [{"kind": "gemm", "duration": 1, "precision": "all", **each} for each in variants]
    stages.append({"kind": "gemm", "duration": 1, "size": 16384})
    stages.append({"kind": "memory", "duration": 1, "memory": "50MiB"})
    profile = write_yaml(tmp_path / "odd.yml", {"stages": stages})
    status, host = burn(tmp_path, "--gpus", "0", "--profile", profile)
    assert (status, serious(host)) == (0, set())


def test_more_memory_than_is_free_is_refused(tmp_path):
    done = fleetburn("burn", "--gpus", "0", "--memory", "9TiB", cwd=tmp_path)
    assert (done.status, "MiB are free" in done.err, list(tmp_path.iterdir())) == (2, True, [])


def test_nvml_loads_from_a_given_path():
    assert fleetburn("list", "--nvml-lib-path", "libnvidia-ml.so.1").status == 0


def test_the_selftest_locates_every_fault():
    assert fleetburn("selftest").status == 0


def test_the_playbook_passes_it_and_fails_it_for_one_flipped_bit(tmp_path):
    site = Site(tmp_path)
    site.hosts(
        {"here": {}},
        burnin_simulate=None,
        burnin_duration=3,
        burnin_gpus=0,
        burnin_stages="gemm-bf16",
    )
    assert site.play().status == 0
    assert (site.report()["verdict"], site.report()["simulated"]) == ("pass", False)

    assert site.play("-e", "burnin_flip_bit=0").status != 0
    assert serious(site.report()["hosts"]["here"]) == {("wrong_result", "fail", 0)}
    (mismatch,) = read_record(site.run_dir / "records/here.json").gpus[0].stages[0].mismatches
    assert (mismatch.elements, mismatch.bits) == (1, (0,))


def test_ctrl_c_checks_what_was_computed_and_does_not_pass(tmp_path):
    process = start_fleetburn("burn", "60", "--gpus", "0", "--output", tmp_path)
    next(line for line in process.stdout if "checked" in line)
    process.send_signal(signal.SIGINT)
    assert finish(process, timeout=30).status == 3
    (host,) = read_json(tmp_path / "report.json")["hosts"].values()
    assert serious(host) == {("interrupted", "incomplete", None)}
    assert host["gpus"][0]["checked"] > 0


def test_a_busy_gpu_is_left_alone(tmp_path):
    other = start_fleetburn("burn", "60", "--gpus", "0", "--output", tmp_path / "other")
    try:
        next(line for line in other.stdout if "checked" in line)
        status, host = burn(tmp_path, "3", "--gpus", "0")
    finally:
        other.terminate()
        finish(other)
    assert (status, serious(host)) == (3, {("busy", "incomplete", 0)})


def test_a_hidden_gpu_is_not_missing_and_does_not_pass(tmp_path):
    status, host = burn(tmp_path, "3", "--gpus", "0", env={"CUDA_VISIBLE_DEVICES": ""})
    assert (status, serious(host)) == (3, {("not_run", "incomplete", 0)})


def test_a_gpu_that_cuda_visible_devices_names_is_tested(tmp_path):
    uuid = json.loads(fleetburn("list", "--json").out)["gpus"][0]["uuid"]
    status, host = burn(tmp_path, "1", "--stages", "memory", env={"CUDA_VISIBLE_DEVICES": uuid})
    assert (status, [gpu["uuid"] for gpu in host["gpus"]]) == (0, [uuid])


def test_without_cupy_it_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['cupy'] = None; import fleetburn.__main__"
    done = finish(start([sys.executable, "-c", code, "burn"], tmp_path, environment()))
    assert done.status == 3
    assert done.out.count("lacks CuPy") == 1


def test_faults_anywhere_in_the_ring_are_found_and_located():
    """Use a child process, since a CUDA context in this one would make the GPU busy."""
    assert (
        finish(
            start([sys.executable, __file__], env=environment(PYTHONPATH=":".join(sys.path)))
        ).status
        == 0
    )


def inject_faults():
    from fleetburn.backends.nvidia.device import CudaDevice
    from fleetburn.backends.nvidia.machine import real_machine
    from fleetburn.stages.context import StageContext
    from fleetburn.stages.gemm.definition import GemmSpec
    from fleetburn.stages.gemm.runner import GemmFactory
    from support.faults import FAULTS, run_with

    device = CudaDevice(real_machine().gpus[0].identity)
    factory = GemmFactory(GemmSpec(2.5), StageContext(device))
    factory.precompute()
    device.reserve(factory.memory_bytes())
    for fault in FAULTS:
        device.begin(factory.spec, None)
        fault.check(run_with(factory.stage(factory.context), fault, seconds=2.5))


if __name__ == "__main__":
    inject_faults()
