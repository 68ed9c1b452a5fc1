"""Runs the kernels of `units` on a real GPU."""

import ctypes

import numpy as np

from ...backends.device import CannotRunError
from ...backends.nvidia.compiler import load_kernel
from ...backends.nvidia.device import CudaDevice
from ...backends.nvidia.driver import cuda_error, libcuda
from ...numerics import Array
from ..compute.engine import ComputeShape
from ..compute.nvidia import THREADS, CudaCompute
from .definition import KERNELS, UnitsWork
from .runner import MAX_SCRATCH_BYTES

_ROW_BYTES = 16 * THREADS  # one cell for each thread of a block
# A chip with two halves of L2 may keep a line in both, so under half of it is sure to stay there.
_L2_SHARE = 0.4
# With these steps per round, starting one costs little, and the CPU can still afford one.
_STEPS = {
    "tensor": 256,
    "tensor-bursts": 64,
    "tensor-mma": 256,
    "convert": 128,
    "half": 128,
    "functions": 64,
    "warp": 64,
    "registers": 64,
    "atomics": 32,
    "bulk": 16,  # must be even
}

_MAP_BYTES, _MAP_ALIGNMENT_BYTES = 128, 128
_MAP_OF_UINT32 = 2  # CU_TENSOR_MAP_DATA_TYPE_UINT32
_MAP_COLUMNS = 256  # the most that a tile may have


def shape_of(device: CudaDevice, work: UnitsWork) -> ComputeShape:
    cuda = device.cuda
    if work == "l2":
        working_set = min(int(_L2_SHARE * cuda.l2_bytes), MAX_SCRATCH_BYTES - _MAP_BYTES)
        return ComputeShape(THREADS, max(1, working_set // (cuda.multiprocessors * _ROW_BYTES)))
    if work == "cluster":
        return ComputeShape(THREADS, cuda.shared_bytes // (2 * _ROW_BYTES) * 2)
    return ComputeShape(THREADS, _STEPS[work])


class Engine(CudaCompute):
    def __init__(self, device: CudaDevice, work: UnitsWork) -> None:
        if work == "cluster" and device.multiprocessors % 2:
            raise CannotRunError("it needs an even number of SMs")
        steps = shape_of(device, work).steps
        size = device.multiprocessors * _ROW_BYTES * (steps if work == "l2" else 1)
        scratch = device.buffer(size + _MAP_BYTES)
        if work == "bulk":
            scratch.write(size, _tensor_map(scratch.address, size))
        kernel = load_kernel(KERNELS[work].source, f"units_{work.replace('-', '_')}")
        super().__init__(device, kernel, steps, scratch.address)


def _tensor_map(address: int, size: int) -> Array:
    """Describe the scratch to the copy engine, as a matrix in which each block has one tile."""
    room = np.zeros(_MAP_BYTES + _MAP_ALIGNMENT_BYTES, np.uint8)
    tensor_map = room[-room.ctypes.data % _MAP_ALIGNMENT_BYTES :][:_MAP_BYTES]
    stride = 4 * _MAP_COLUMNS
    status = libcuda().cuTensorMapEncodeTiled(
        ctypes.c_void_p(tensor_map.ctypes.data),
        _MAP_OF_UINT32,
        2,  # dimensions
        ctypes.c_void_p(address),
        (ctypes.c_uint64 * 2)(_MAP_COLUMNS, size // stride),
        (ctypes.c_uint64 * 1)(stride),
        (ctypes.c_uint32 * 2)(_MAP_COLUMNS, _ROW_BYTES // stride),  # a tile
        (ctypes.c_uint32 * 2)(1, 1),  # no element is left out
        *(0, 0, 0, 0),  # no interleaving, swizzling, promotion to L2 or filling
    )
    if status:
        raise cuda_error(status, f"cuTensorMapEncodeTiled gave error {status}")
    return tensor_map
