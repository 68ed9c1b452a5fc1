"""Calls the CUDA driver in loops that run no Python code, whose cost would hide the driver's."""

import ctypes
import functools
import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cupy
import numpy as np

from ...numerics import Array
from .driver import cuda_error, libcuda

_cuda = functools.cache(libcuda)


@dataclass(frozen=True)
class BareCall:
    name: str
    arguments: tuple[Any, ...]  # already converted for ctypes
    keep_alive: object = None  # what the arguments point to


class _LaunchConfig(ctypes.Structure):
    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.c_void_p),
        ("attribute_count", ctypes.c_uint),
    )


def on_handles(name: str, *handles: int) -> BareCall:
    return BareCall(name, tuple(map(ctypes.c_void_p.from_param, handles)))


def launch(
    kernel: cupy.cuda.Function, blocks: int, threads: int, stream: int, *values: int
) -> BareCall:
    """Build a launch. Each value is a pointer or an integer, and is passed in 8 bytes."""
    config = _LaunchConfig((blocks, 1, 1), (threads, 1, 1), 0, stream)
    words = np.array(values, np.uint64)
    places = (ctypes.c_void_p * len(values))(
        *(words.ctypes.data + 8 * np.arange(len(values))).tolist()
    )
    function = ctypes.c_void_p.from_param(kernel.ptr)
    arguments = ctypes.byref(config), function, ctypes.byref(places), None
    return BareCall("cuLaunchKernelEx", arguments, words)


def run(calls: Sequence[BareCall], count: int = 1) -> Array:
    """Make the sequence of calls `count` times, and return the seconds that each pass took."""
    now = time.perf_counter_ns
    steps = [(getattr(_cuda(), call.name), call.arguments) for call in calls] + [(now, ())]
    loops = [itertools.starmap(step, itertools.repeat(given, count)) for step, given in steps]
    flat = itertools.chain.from_iterable(zip(*loops, strict=True))
    began = now()
    answers = np.fromiter(flat, np.int64, count * len(steps)).reshape(count, -1)
    for call, statuses in zip(calls, answers.T, strict=False):
        if status := int(statuses.max()):
            raise cuda_error(status, f"{call.name} failed with error {status}")
    return np.diff(answers[:, -1], prepend=began) / 1e9


def overhead_s(calls: Sequence[BareCall]) -> float:
    """Return the loop's own cost per pass, measured with a driver call that does nothing."""
    version = ctypes.byref(ctypes.c_int())
    idle = [BareCall("cuDriverGetVersion", (version, *call.arguments[1:])) for call in calls]
    return float(np.median(run(idle, 200)))
