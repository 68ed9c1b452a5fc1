"""Chooses real or simulated hardware. Imports are late, so each needs only its own packages."""

import contextlib
import importlib.util
import sys
from collections.abc import Iterator
from pathlib import Path

from ..hardware import Device, HardwareError, Machine
from ..plan.simulation import Simulation
from .protocol import Assignment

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
def open_machine(simulation: Simulation | None, host: str) -> Iterator[Machine]:
    if simulation:
        from ..simulation.machine import simulated_machine

        with simulated_machine(simulation, host) as machine:
            yield machine
    else:
        _require("pynvml")
        from ..gpu.machine import real_machine

        yield real_machine()


@contextlib.contextmanager
def open_device(assignment: Assignment) -> Iterator[Device]:
    plan, gpu = assignment.plan, assignment.gpu
    if plan.simulation and assignment.board:
        from ..simulation.device import SimulatedDevice

        yield SimulatedDevice(
            plan, plan.simulation, assignment.host, gpu.index, Path(assignment.board)
        )
    else:
        from ..gpu.device import CudaDevice

        device = CudaDevice(gpu)
        with device.explained_errors():
            yield device
