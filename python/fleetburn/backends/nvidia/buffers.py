"""Allocates GPU memory, and host memory for copies to and from a GPU."""

from typing import Any

import cupy
import numpy as np
from cupy.cuda import runtime

from ...numerics import Array
from ..device import Buffer

_ALIGNMENT_BYTES = 4096


class CudaBuffer:
    def __init__(self, owner: Any, address: int, size: int) -> None:
        self._owner = owner  # keeps the allocation alive
        self.address, self.size = address, size

    def read(self, offset: int, size: int) -> Array:
        data = np.empty(size, np.uint8)
        runtime.memcpy(data.ctypes.data, self.address + offset, size, runtime.memcpyDefault)
        return data

    def write(self, offset: int, data: Array) -> None:
        data = np.ascontiguousarray(data)
        runtime.memcpy(self.address + offset, data.ctypes.data, data.nbytes, runtime.memcpyDefault)
        cupy.cuda.Stream.null.synchronize()  # the engines' streams do not wait for this one

    def prefix(self, size: int) -> "CudaBuffer":
        return CudaBuffer(self._owner, self.address, size)


def start_copy(source: Buffer, target: Buffer, stream: int, piece: int | None = None) -> None:
    copy, kind, size = runtime.memcpyAsync, runtime.memcpyDefault, piece or source.size
    origin, shift = source.address, target.address - source.address
    for address in range(origin, origin + source.size, size):
        copy(address + shift, address, size, kind, stream)


def allocated(size: int) -> CudaBuffer:
    """Allocate memory on the current GPU."""
    memory = cupy.cuda.Memory(size)
    return CudaBuffer(memory, memory.ptr, size)


def pinned(size: int) -> CudaBuffer:
    memory = cupy.cuda.PinnedMemory(size)  # CuPy's pool would ignore the NUMA node
    return CudaBuffer(memory, memory.ptr, size)


def pageable(size: int) -> CudaBuffer:
    memory = np.ones(size, np.uint8)  # writing the pages places them on this NUMA node
    return CudaBuffer(memory, memory.ctypes.data, size)


def uploaded(data: Array) -> CudaBuffer:
    buffer = allocated(data.nbytes)
    buffer.write(0, data)
    return buffer


class Arena:
    """An arena is one large allocation, from which each stage in turn takes its buffers."""

    def __init__(self, size: int) -> None:
        self._whole = allocated(size)
        self._taken = 0

    def clear(self) -> None:
        self._taken = 0

    def take(self, size: int) -> CudaBuffer:
        start = self._taken + -self._taken % _ALIGNMENT_BYTES
        self._taken = start + size
        if self._taken > self._whole.size:
            raise MemoryError("a stage took more memory than it had asked for")
        return CudaBuffer(self._whole, self._whole.address + start, size)
