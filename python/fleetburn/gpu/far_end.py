"""The memory at the other end of a real GPU's links."""

import ctypes
import functools

import cupy
from cupy.cuda import runtime

from ..engines import FarEnd
from ..record import Identity
from .buffers import allocated, pinned
from .driver import libcuda
from .numa import near
from .nvml import route_between

_PERFORMANCE_RANK = 1  # CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK


def in_host(gpu: Identity, size: int, count: int) -> FarEnd:
    with near(gpu.pci_address) as route:
        return FarEnd(tuple(pinned(size) for _ in range(count)), route)


def in_peer(gpu: Identity, peer: Identity, ordinal: int, size: int, count: int) -> FarEnd:
    """`ordinal` is CUDA's number for the peer. The worker's own GPU has 0."""
    direct = runtime.deviceCanAccessPeer(0, ordinal) and runtime.deviceCanAccessPeer(ordinal, 0)
    with cupy.cuda.Device(ordinal):
        buffers = tuple(allocated(size) for _ in range(count))
    route = route_between(gpu.uuid, peer.uuid)
    if not direct:
        return FarEnd(buffers, f"{route}, staged in the host's memory")
    _allow_access(0, ordinal)
    _allow_access(ordinal, 0)
    # Some boards join one pair with two NVLinks and another with one.
    rank = ctypes.c_int()
    libcuda().cuDeviceGetP2PAttribute(ctypes.byref(rank), _PERFORMANCE_RANK, 0, ordinal)
    return FarEnd(buffers, f"{route}, rank {rank.value}")


@functools.cache  # a second time is an error
def _allow_access(source: int, target: int) -> None:
    with cupy.cuda.Device(source):
        runtime.deviceEnablePeerAccess(target)
