"""On GPU 0 of this machine, which must be healthy and idle."""

import json
import signal
import sys

import pytest

from support.commands import (
    environment,
    finish,
    fleetburn,
    read_json,
    serious,
    start,
    start_fleetburn,
    write_yaml,
)
from support.site import Site

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]


def burn(tmp_path, *arguments, **more):
    done = fleetburn("burn", "--json", "--output", tmp_path, *arguments, **more)
    (host,) = json.loads(done.out)["hosts"].values()
    return done.status, host


def test_every_precision_that_the_card_has_is_right(tmp_path):
    listed = json.loads(fleetburn("list", "--json").out)["gpus"][0]
    first = {"fp64": 0, "fp32": 0, "fp16": 70, "int8": 75, "tf32": 80, "bf16": 80, "fp8": 89}
    names = [name for name, capability in first.items() if capability <= listed["capability"]]
    stages = [{"kind": "gemm", "duration": 3, "precision": name} for name in names]
    profile = write_yaml(tmp_path / "all.yml", {"stages": stages})
    status, host = burn(tmp_path, "--gpus", "0", "--profile", profile)
    assert (status, serious(host)) == (0, set())
    assert [rate["stage"] for rate in host["rates"]] == [f"gemm-{name}" for name in names]


def test_the_playbook_passes_it_and_fails_it_for_one_flipped_bit(tmp_path):
    site = Site(tmp_path)
    site.hosts({"here": {}}, burnin_simulate=None, burnin_duration=3, burnin_gpus=0)
    assert site.play().status == 0
    assert (site.report()["verdict"], site.report()["simulated"]) == ("pass", False)

    assert site.play("-e", "burnin_flip_bit=0").status != 0
    assert serious(site.report()["hosts"]["here"]) == {("wrong_result", "fail", 0)}
    (mismatch,) = site.record("here")["gpus"][0]["stages"][0]["mismatches"]
    assert (mismatch["elements"], mismatch["bits"]) == (1, [0])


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
    status, host = burn(tmp_path, "2", env={"CUDA_VISIBLE_DEVICES": uuid})
    assert (status, [gpu["uuid"] for gpu in host["gpus"]]) == (0, [uuid])


def test_without_cupy_it_says_what_to_install(tmp_path):
    code = "import sys; sys.modules['cupy'] = None; import fleetburn.__main__"
    done = finish(start([sys.executable, "-c", code, "burn"], tmp_path, environment()))
    assert done.status == 3
    assert done.out.count("lacks CuPy") == 1


def test_faults_anywhere_in_the_ring_are_found_and_located():
    """In a process of its own: a CUDA context in this one would make the GPU busy."""
    assert (
        finish(
            start([sys.executable, __file__], env=environment(PYTHONPATH=":".join(sys.path)))
        ).status
        == 0
    )


def plant_faults():
    from fleetburn.gpu.device import CudaDevice
    from fleetburn.gpu.machine import real_machine
    from fleetburn.plan.model import GemmSpec
    from fleetburn.stages.gemm import GemmStage
    from support.faults import FAULTS, run_with

    device = CudaDevice(real_machine().gpus[0].identity)
    for fault in FAULTS:
        stage = GemmStage(GemmSpec(2.5), device)
        fault.check(run_with(stage, fault))
        stage.close()


if __name__ == "__main__":
    plant_faults()
