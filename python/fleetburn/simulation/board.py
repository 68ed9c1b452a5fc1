"""Shared memory that joins a simulated GPU, in its worker, to its sensors, in the supervisor.

Counters follow the GPU's own time under load, not the clock, so a busy CPU changes no verdict.
"""

import ctypes
import mmap
from pathlib import Path


class GpuState(ctypes.Structure):
    _fields_ = (("loaded_s", ctypes.c_double), ("loaded", ctypes.c_bool), ("lost", ctypes.c_bool))
    loaded_s: float
    loaded: bool
    lost: bool


def create_board(path: Path, gpus: int) -> None:
    path.write_bytes(bytes(ctypes.sizeof(GpuState) * gpus))


def gpu_state(board: Path, index: int) -> GpuState:
    with board.open("r+b") as file:
        return GpuState.from_buffer(mmap.mmap(file.fileno(), 0), ctypes.sizeof(GpuState) * index)
