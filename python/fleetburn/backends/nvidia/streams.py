"""Provides the CUDA streams, events and result buffers that the engines share."""

import cupy
import numpy as np
from cupy.cuda import runtime

from ...numerics import Array
from .buffers import allocated


def new_stream(priority: int = 0) -> cupy.cuda.Stream:
    return cupy.cuda.Stream(non_blocking=True, priority=priority)


def new_event(block: bool = True) -> cupy.cuda.Event:
    # Waiting on a blocking event sleeps. Waiting on any other spins a core.
    return cupy.cuda.Event(block=block)


def seconds_between(start: cupy.cuda.Event, end: cupy.cuda.Event) -> float:
    return float(cupy.cuda.get_elapsed_time(start, end)) / 1000


class ResultWords:
    """Holds 64-bit words that kernels add to, and copies them to the host afterwards."""

    def __init__(self, count: int) -> None:
        self._on_device = allocated(8 * count)
        self._on_host = np.frombuffer(cupy.cuda.alloc_pinned_memory(8 * count), np.uint64, count)
        self._arrived = new_event()
        self._count = 0

    def address(self, position: int) -> np.uint64:
        return np.uint64(self._on_device.address + 8 * position)

    def reset(self, count: int, stream: cupy.cuda.Stream) -> None:
        self._count = count
        self._on_host[:count] = 0  # so that a lost copy cannot leave an old, correct result
        runtime.memsetAsync(self._on_device.address, 0, 8 * count, stream.ptr)

    def copy_to_host(self, stream: cupy.cuda.Stream) -> None:
        runtime.memcpyAsync(
            self._on_host.ctypes.data,
            self._on_device.address,
            8 * self._count,
            runtime.memcpyDeviceToHost,
            stream.ptr,
        )
        self._arrived.record(stream)

    def wait(self) -> Array:
        self._arrived.synchronize()
        return self._on_host[: self._count]
