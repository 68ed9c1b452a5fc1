"""Tests the stage `units` on GPU 0 of this machine, which must be healthy and idle."""

import json
import sys

import pytest

from fleetburn.stages.units.definition import KERNELS
from support.burns import the_record
from support.commands import ROOT, environment, finish, fleetburn, serious, start

pytestmark = [pytest.mark.gpu, pytest.mark.xdist_group("gpu")]

# Has the driver compile another architecture's PTX for this card, and prints each stage's results.
AS_OTHER_CARD = """
import sys
from dataclasses import replace
from types import SimpleNamespace

from fleetburn.backends.nvidia import compiler
from fleetburn.backends.nvidia.machine import real_machine
from fleetburn.plan.options import make_plan
from fleetburn.stages.base import Go, Work
from in_process import each_stage

capability, compile_kernel = int(sys.argv[1]), compiler.compile_kernel
compiler.nvrtc = SimpleNamespace(**{**vars(compiler.nvrtc), "getSupportedArchs": lambda: [999]})
compiler.compile_kernel = lambda kernel, _: compile_kernel(kernel, capability)
gpu = replace(real_machine().gpus[0].identity, capability=capability)
for _, spec, stage in each_stage(gpu, make_plan({"stages": "units"})):
    work = sum(stage.run(Go(0.02, 0), lambda: False), Work())
    print(spec.work, work.checked > 0, work.wrong)
"""


def burn(tmp_path, *arguments):
    done = fleetburn("burn", "--gpus", "0", "--json", "--output", tmp_path / "run", *arguments)
    (host,) = json.loads(done.out)["hosts"].values()
    return done.status, serious(host), the_record(tmp_path).gpus[0]


def test_every_sm_computes_what_the_cpu_does(tmp_path):
    status, findings, gpu = burn(tmp_path, "4", "--stages", "units")
    assert (status, findings) == (0, set())
    for kernel, stage in zip(KERNELS.values(), gpu.stages, strict=True):
        if gpu.identity.capability >= kernel.oldest_capability:
            assert stage.multiprocessors_seen == stage.workload.multiprocessors > 0


# As PTX, 90 lacks Hopper's own tensor core instructions, so it is the code that Blackwell gets.
@pytest.mark.parametrize("capability", [75, 80, 89, 90])
def test_the_code_for_other_cards_computes_what_the_cpu_does(capability):
    if json.loads(fleetburn("list", "--json").out)["gpus"][0]["capability"] < capability:
        pytest.skip("this GPU is too old to run that code")
    command = [sys.executable, "-c", AS_OTHER_CARD, capability]
    done = finish(start(command, ROOT / "benchmarks", environment()))
    works = (work for work, kernel in KERNELS.items() if kernel.oldest_capability <= capability)
    assert done.out.splitlines() == [f"{work} True 0" for work in works]


def test_bursts_run_at_the_clock_of_a_light_load(tmp_path):
    _, _, gpu = burn(tmp_path, "6", "--stages", "units-tensor,units-tensor-bursts,units-warp")
    steady, bursts, light = (stage.sm_clock_mhz.mean for stage in gpu.stages)
    print(f"SM clocks: steady {steady:.0f}, in bursts {bursts:.0f}, light {light:.0f} MHz")
    assert bursts >= 0.97 * light
