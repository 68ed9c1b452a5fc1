"""Chooses real or simulated hardware. Imports are late, so each needs only its own packages."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from ..hardware import HardwareError, Machine
from ..plan.model import Plan
from .protocol import Assignment

if TYPE_CHECKING:  # the supervisor starts its workers sooner without NumPy
    from ..engines import Device

_PACKAGES = {"pynvml": "nvidia-ml-py", "numpy": "NumPy", "cupy": "CuPy", "nvmath": "nvmath-python"}


def _require(*modules: str) -> None:
    missing = [_PACKAGES[name] for name in modules if importlib.util.find_spec(name) is None]
    if missing:
        raise HardwareError(
            "driver",
            f"{sys.executable} lacks {' and '.join(missing)}; install fleetburn into it with "
            "`pip install '.[cuda12]'`, or let the playbook build its own runtime",
        )


def require_worker_packages(simulated: bool) -> None:
    _require("numpy", *(() if simulated else ("pynvml", "cupy", "nvmath")))


@contextlib.contextmanager
def open_machine(plan: Plan, host: str) -> Iterator[Machine]:
    if plan.simulation:
        from ..simulation.machine import simulated_machine

        with simulated_machine(plan.simulation, host) as machine:
            yield machine
    else:
        _require("pynvml")
        from ..gpu.machine import real_machine

        yield real_machine(nvml_lib_path=plan.nvml_lib_path)


@contextlib.contextmanager
def open_device(assignment: Assignment) -> Iterator["Device"]:
    plan, gpu = assignment.plan, assignment.gpu
    if plan.simulation and assignment.board:
        from ..simulation.device import SimulatedDevice

        yield SimulatedDevice(
            plan, assignment.host, gpu.index, assignment.gpu_count, assignment.board
        )
    else:
        from ..gpu.device import CudaDevice

        device = CudaDevice(gpu, assignment.peers, plan.nvml_lib_path)
        with device.explained_errors():
            yield device
