"""Runs the GPU test as a program, against a fake libcuda. Its kernel needs a real GPU."""

import os
import sys

import pytest
from ansible_collections.fleetburn.gpu.plugins.module_utils import gpu_test

from support.commands import finish, start


@pytest.fixture
def run_test(tmp_path, libcuda):
    def run(listing, seconds=60):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{listing}'\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        (tmp_path / "training").touch()
        env = {
            "PATH": str(tmp_path),
            "LD_LIBRARY_PATH": str(libcuda.parent),
            "FABRIC_IS_TRAINING": str(tmp_path / "training"),
        }
        done = finish(start([sys.executable, "-I", gpu_test.__file__, seconds], env=env))
        return done.status, done.out.splitlines()

    return run


def listed(*faults):
    return "\n".join(f"GPU {i}: H100 (UUID: GPU-1{i}-{fault})" for i, fault in enumerate(faults))


def test_it_waits_for_the_fabric_and_takes_a_mig_instance(run_test):
    mig = "\n  MIG 1g.10gb     Device  0: (UUID: MIG-2a-well)"
    right = ["0000:10:00.0: passed", "0000:2a:00.0: passed"]
    assert run_test(listed("late", "taken") + mig) == (0, right)


def test_each_bad_gpu_is_named_and_the_others_are_still_tried(run_test):
    status, lines = run_test(listed("flips", "idle", "crashes", "taken", "well"))
    assert status == 1
    assert lines[:2] == ["0000:14:00.0: passed", "GPU 0: 1 of 262144 results are wrong"]
    assert lines[2].startswith("GPU 1: 26214")
    assert lines[3] == "GPU 2: its process crashed"
    assert lines[4].endswith("(46): another program has exclusive use of it")


def test_a_gpu_that_hangs_is_given_up(run_test):
    status, (line,) = run_test(listed("hangs"), seconds=3)
    assert (status, line) == (1, "GPU 0: no answer in 3 s")


def test_a_host_that_lists_no_gpu_fails(run_test):
    said = "Failed to initialize NVML: Driver/library version mismatch"
    assert run_test(said) == (1, [f"nvidia-smi lists no GPU: {said}"])


@pytest.mark.gpu
def test_real_gpus_pass():
    done = finish(start([sys.executable, "-I", gpu_test.__file__], env=os.environ))
    assert done.status == 0
    assert "passed" in done.out
