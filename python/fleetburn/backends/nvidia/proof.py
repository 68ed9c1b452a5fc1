"""Tests that CUDA works on one GPU. It calls libcuda directly, as CuPy takes seconds to load."""

import ctypes
import importlib.metadata
import os

from ...model.record import Identity
from ..hardware import HardwareError
from .driver import NOT_IN_CUDA, check_driver, cuda_error, libcuda, visible_uuids

_WORDS, _PATTERN = 1024, 0x5AC3_3CA5


def prove_cuda(gpu: Identity) -> None:
    """Have the GPU fill a small buffer, and read it back."""
    os.environ["CUDA_VISIBLE_DEVICES"] = gpu.uuid
    if visible_uuids() != [gpu.uuid]:
        raise HardwareError("not_in_driver", NOT_IN_CUDA)
    check_driver(13 if any(importlib.metadata.distributions(name="cupy-cuda13x")) else 12)
    cuda, context, memory = libcuda(), ctypes.c_void_p(), ctypes.c_uint64()
    found, size = (ctypes.c_uint32 * _WORDS)(), ctypes.c_size_t(4 * _WORDS)
    _check(cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0))
    _check(cuda.cuCtxSetCurrent(context))
    _check(cuda.cuMemAlloc_v2(ctypes.byref(memory), size))
    _check(cuda.cuMemsetD32_v2(memory, _PATTERN, ctypes.c_size_t(_WORDS)))
    _check(cuda.cuMemcpyDtoH_v2(found, memory, size))
    if set(found) != {_PATTERN}:
        raise HardwareError("crash", "its memory did not return the data that CUDA wrote to it")


def _check(status: int) -> None:
    if status:
        raise cuda_error(status, f"CUDA failed on it with error {status}")
