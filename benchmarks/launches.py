"""Times a launch in the probe's loop, in a loop in C, and through CuPy. It needs a C compiler.

    python benchmarks/launches.py

The three take turns on one core, with the same kernel. The nearer the probe is to C, the less
of Python's overhead is in its figure.
"""

import ctypes
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from native import compiled

from fleetburn.backends.nvidia.device import CudaDevice
from fleetburn.backends.nvidia.driver import libcuda
from fleetburn.backends.nvidia.machine import real_machine
from fleetburn.stages.probe.engine import COUNTERS

BURST, TURNS = 500, 200


def main() -> None:
    device = CudaDevice(real_machine().gpus[0].identity)
    device.reserve(2**20)
    from fleetburn.backends.nvidia import bare_calls
    from fleetburn.backends.nvidia.compiler import load_kernel
    from fleetburn.backends.nvidia.streams import new_stream
    from fleetburn.stages.probe.nvidia import CudaDriverCalls

    engine = CudaDriverCalls(device)
    kernel, stream, counters = load_kernel("count"), new_stream(), engine.counters.address
    call = bare_calls.launch(kernel, 1, COUNTERS, stream.ptr, counters)
    with tempfile.TemporaryDirectory() as folder:
        loop = ctypes.CDLL(str(compiled("launch_loop", Path(folder)))).launch_loop

    def in_c() -> None:
        if loop(libcuda().cuLaunchKernelEx, BURST, *call.arguments):
            raise SystemExit("a launch failed")

    def through_cupy() -> None:
        arguments = (np.uint64(counters),)
        for _ in range(BURST):
            kernel((1,), (COUNTERS,), arguments, stream=stream)

    def timed(burst: Callable[[], None]) -> float:
        began = time.perf_counter()
        burst()
        seconds = time.perf_counter() - began
        stream.synchronize()
        return seconds / BURST

    with device.cores.on("near"):
        turns = [
            (timed(in_c), float(engine.call_seconds("launch").mean()), timed(through_cupy))
            for _ in range(TURNS)
        ]
    for name, seconds in zip(("C", "the probe", "CuPy"), zip(*turns, strict=True), strict=True):
        print(f"{name:10} {1e6 * statistics.median(seconds):.2f} us")


if __name__ == "__main__":
    main()
