"""Times the pair kernel and the driver's calls on a real GPU."""

import hashlib
import math
import statistics
import threading
import time

import numpy as np
from cupy.cuda import runtime

from ...backends.device import Buffer
from ...backends.nvidia import bare_calls
from ...backends.nvidia.bare_calls import BareCall, on_handles
from ...backends.nvidia.buffers import start_copy
from ...backends.nvidia.compiler import load_kernel
from ...backends.nvidia.device import CudaDevice
from ...backends.nvidia.host.cores import start_pinned_threads
from ...backends.nvidia.streams import new_event, new_stream, seconds_between
from ...numerics import Array
from .definition import PAIRS_KERNEL
from .engine import COUNTERS, Call, DriverEngine, PairEngine, Part
from .liquid import ATOMS, NEIGHBOURS, Cell, Copies

_GRAPH_KERNELS = 8
_BURST = 500  # launches: fewer than the driver's queue holds, or they would wait for the GPU
_BURSTS = 10
_HOLD_CYCLES = 6_000_000  # 3 to 5 ms
_HOLD_THREADS = 512  # divides every SM's thread limit
_CPU_WORK_BYTES = 4 * 2**20
_CPU_WORK_BESIDE_BYTES = 16 * 2**20
_THREADS = 256
_LANES = 8  # must match pairs.cu
_DELAY_CYCLES = 20_000  # for each launch: several times what the CPU needs to queue it


class CudaPairs(PairEngine):
    def __init__(self, device: CudaDevice, cell: Cell, copies: Copies) -> None:
        atoms, arena = ATOMS * math.prod(copies), device.arena
        self.atoms: Buffer = arena.take(16 * atoms)
        self.sums: Buffer = arena.take(16 * atoms)
        lists = arena.take(4 * NEIGHBOURS * atoms)
        self._stream, self._started, self._ended = new_stream(), new_event(), new_event()
        pattern = [arena.take(part.nbytes) for part in (cell.atoms, cell.neighbours)]
        pattern[0].write(0, cell.atoms)
        pattern[1].write(0, cell.neighbours)
        sources, system = (each.address for each in pattern), (self.atoms.address, lists.address)
        bare_calls.run([self._launch("tile", atoms * NEIGHBOURS, *sources, *copies, *system)])
        self._stream.synchronize()
        self._pairs = self._launch("pairs", atoms * _LANES, *system, *copies, self.sums.address)

    def _launch(self, name: str, threads: int, *values: int) -> bare_calls.BareCall:
        kernel, blocks = load_kernel(PAIRS_KERNEL, name), math.ceil(threads / _THREADS)
        return bare_calls.launch(kernel, blocks, _THREADS, self._stream.ptr, *values)

    def run(self, launches: int) -> float:
        stream = self._stream
        runtime.memsetAsync(self.sums.address, 0, self.sums.size, stream.ptr)
        # Delay the stream until all launches are queued, so that the CPU's speed is not timed.
        delay = load_kernel("count", "hold"), 1, 1, stream.ptr, 0, _DELAY_CYCLES * (launches + 10)
        bare_calls.run([bare_calls.launch(*delay)])
        self._started.record(stream)
        bare_calls.run([self._pairs], launches)
        self._ended.record(stream)
        self._ended.synchronize()
        return seconds_between(self._started, self._ended)


class CudaDriverCalls(DriverEngine):
    def __init__(self, device: CudaDevice) -> None:
        context, arena, cores = device.cuda, device.arena, device.cores
        self.counters: Buffer = arena.take(4 * COUNTERS)
        self.counters.write(0, np.zeros(COUNTERS, np.uint32))
        self.kernels = 0
        self._cores, self._data = cores, memoryview(b"\x5a" * _CPU_WORK_BESIDE_BYTES)
        self._stream, self._side_stream = new_stream(), new_stream()
        # Timed waits spin: a sleep's length depends more on the CPU's idle states than the driver.
        self._events = spinning, sleeping = new_event(block=False), new_event()
        stream, counters = self._stream.ptr, self.counters.address
        launch = bare_calls.launch(load_kernel("count"), 1, COUNTERS, stream, counters)
        # This kernel fills the GPU, so a driver that copies with a kernel cannot overlap with it.
        blocks = context.multiprocessors * (context.threads_per_sm // _HOLD_THREADS)
        self._hold = bare_calls.launch(
            load_kernel("count", "hold"), blocks, _HOLD_THREADS, stream, counters, _HOLD_CYCLES
        )
        self._stream.begin_capture()
        bare_calls.run([launch], _GRAPH_KERNELS)
        self._graph = self._stream.end_capture()
        replay = on_handles("cuGraphLaunch", self._graph.graphExec, stream)
        wait = on_handles("cuStreamSynchronize", stream)
        record = on_handles("cuEventRecord", spinning.ptr, stream)
        self._sleep = (
            on_handles("cuEventRecord", sleeping.ptr, stream),
            on_handles("cuEventSynchronize", sleeping.ptr),
        )
        # Each entry has the driver calls, and the number of kernels that they run.
        self._calls: dict[Call, tuple[tuple[BareCall, ...], int]] = {
            "launch": ((launch,), 1),
            "launch-and-wait": ((launch, wait), 1),
            "event": ((record,), 0),
            "event-and-wait": ((record, on_handles("cuEventSynchronize", spinning.ptr)), 0),
            "graph": ((replay,), _GRAPH_KERNELS),
            "graph-and-wait": ((replay, wait), _GRAPH_KERNELS),
        }

    def call_seconds(self, call: Call) -> Array:
        calls, kernels = self._calls[call]
        seconds = bare_calls.run(calls, _BURST)
        self.kernels += _BURST * kernels
        self._stream.synchronize()
        return seconds - bare_calls.overhead_s(calls)

    def cpu_seconds_per_launch(self) -> float:
        began = time.process_time()  # includes the driver's own threads
        for _ in range(_BURSTS):
            self._burst()
        each_s = (time.process_time() - began) / (_BURSTS * _BURST)
        return each_s - bare_calls.overhead_s(self._calls["launch"][0])

    def cpu_share_while_asleep(self) -> float:
        began, used = time.perf_counter(), time.process_time()
        bare_calls.run([self._hold, self._hold, self._hold, *self._sleep])
        self.kernels += 3
        return (time.process_time() - used) / (time.perf_counter() - began)

    def cpu_work_seconds(self, beside_launches: bool) -> float:
        taken: list[float] = []
        go = threading.Event()

        def work(_: int) -> None:
            go.wait()
            began = time.perf_counter()
            hashlib.sha256(self._data)  # this releases the GIL
            taken.append(time.perf_counter() - began)

        threads = start_pinned_threads(self._cores.others, work)
        go.set()
        for thread in threads:
            while beside_launches and thread.is_alive():
                self._burst()
            thread.join()
        return statistics.fmean(taken)

    def seconds_together(self, *parts: Part) -> float:
        began = time.perf_counter()
        for part in parts:
            if part == "kernel":
                bare_calls.run([self._hold])
                self.kernels += 1
            elif part == "cpu":
                hashlib.sha256(self._data[:_CPU_WORK_BYTES])
            else:
                start_copy(*part, self._side_stream.ptr)
        self._side_stream.synchronize()
        self._stream.synchronize()
        return time.perf_counter() - began

    def _burst(self) -> None:
        bare_calls.run(self._calls["launch"][0], _BURST)
        bare_calls.run(self._sleep)
        self.kernels += _BURST


Pairs, Driver = CudaPairs, CudaDriverCalls
