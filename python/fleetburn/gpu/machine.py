"""Finds this machine's GPUs, and says what to do when there are none."""

import itertools
import os
import platform
from dataclasses import replace
from pathlib import Path

import pynvml

from ..hardware import HardwareError, Machine
from ..record import HostFacts, Problem
from .driver import NOT_INSTALLED, driver_error, visible_uuids
from .nvml import NvmlSensors, ask, start
from .pci import gpus_on_bus, server_model

_DRIVER_ADVICE = {
    pynvml.NVML_ERROR_LIBRARY_NOT_FOUND: NOT_INSTALLED,
    pynvml.NVML_ERROR_DRIVER_NOT_LOADED: "the NVIDIA kernel module is not loaded; "
    "run `modprobe nvidia` and read dmesg",
    pynvml.NVML_ERROR_LIB_RM_VERSION_MISMATCH: "the driver's library and kernel module are "
    "different versions; reboot",
}


def real_machine(root: Path = Path("/"), nvml_lib_path: str | None = None) -> Machine:
    bus = gpus_on_bus(root)
    try:
        start(nvml_lib_path)
        count = pynvml.nvmlDeviceGetCount()
    except pynvml.NVMLError as error:
        advice = _DRIVER_ADVICE.get(error.value, f"NVML does not start ({error}); try nvidia-smi")
        raise driver_error(bus, advice) from None

    gpus, problems = [], []
    for index in range(count):
        try:
            gpus.append(NvmlSensors(index))
        except HardwareError as error:
            problems.append(replace(error.problem, gpu=index))
        except pynvml.NVMLError_NoPermission:
            problems.append(Problem("hidden", "this user may not open it", index))
        except pynvml.NVMLError as error:
            problems.append(Problem("lost", f"NVML cannot open it ({error})", index))

    # A GPU that NVML counts but cannot open has no known address, and is reported above.
    known = {gpu.identity.pci_address for gpu in gpus}
    unlisted = [gpu for gpu in bus or () if gpu.address not in known]
    if len(bus or ()) <= count:
        unlisted = []
    problems += [
        Problem("not_in_driver", f"the GPU at {gpu.address} is on the bus, but not in the driver")
        for gpu in unlisted
        if not gpu.hidden
    ]
    facts = HostFacts(
        gpu_count=count,
        hidden_gpus=sum(gpu.hidden for gpu in unlisted),
        server_model=server_model(root),
        kernel=platform.release(),
        driver=ask("nvmlSystemGetDriverVersion"),
    )
    problems += _out_of_sight(gpus)
    left_out = {problem.gpu for problem in problems}
    usable = tuple(gpu for gpu in gpus if gpu.identity.index not in left_out)
    return Machine(facts, usable, tuple(problems), cuda_order=visible_uuids)


def _out_of_sight(gpus: list[NvmlSensors]) -> list[Problem]:
    """The GPUs that CUDA_VISIBLE_DEVICES keeps from CUDA. NVML sees them all the same."""
    setting = os.environ.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return []
    entries = (entry.strip() for entry in setting.split(","))
    # CUDA reads the list up to its first invalid entry, such as -1.
    named = list(itertools.takewhile(lambda e: e.isdigit() or e[:4] in ("GPU-", "MIG-"), entries))
    visible = visible_uuids()
    problem = Problem("hidden", "CUDA_VISIBLE_DEVICES hides it")
    if len(visible) < len(named):  # it may be a dead GPU that was meant to be tested
        detail = f"CUDA does not see it, and finds {len(visible)} of the {len(named)} GPUs"
        problem = Problem("not_run", f"{detail} in CUDA_VISIBLE_DEVICES")
    unseen = (gpu.identity for gpu in gpus if gpu.identity.uuid not in visible)
    return [replace(problem, gpu=gpu.index) for gpu in unseen]
