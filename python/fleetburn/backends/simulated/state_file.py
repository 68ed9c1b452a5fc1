"""Shares each simulated GPU's state between its worker and the process that reads its sensors.

Counters follow the GPU's simulated time under load, so a busy CPU cannot change a verdict.
"""

import contextlib
import ctypes
import mmap
import tempfile
from collections.abc import Iterator
from pathlib import Path


class GpuState(ctypes.Structure):
    _fields_ = (
        ("loaded_s", ctypes.c_double),
        ("loaded", ctypes.c_bool),
        ("lost", ctypes.c_bool),
        ("nvml_hangs", ctypes.c_bool),
        ("worker", ctypes.c_int),
    )
    loaded_s: float
    loaded: bool
    lost: bool
    nvml_hangs: bool
    worker: int  # its PID


@contextlib.contextmanager
def new_state_file(gpus: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory(prefix="fleetburn-", ignore_cleanup_errors=True) as folder:
        path = Path(folder, "state_file")
        path.write_bytes(bytes(ctypes.sizeof(GpuState) * gpus))
        yield str(path)


def gpu_state(state_file: str, index: int) -> GpuState:
    with Path(state_file).open("r+b") as file:
        return GpuState.from_buffer(mmap.mmap(file.fileno(), 0), ctypes.sizeof(GpuState) * index)
