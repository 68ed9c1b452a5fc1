"""Times each stage on one GPU, alternating with a bare, unchecked loop where there is one.

    python benchmarks/stages.py [--stages gemm,links] [--seconds 10] [--turns 3] [--gpu 0]

A bare GEMM loop computes the same products from the same operands into one buffer, and never reads
them. Both sides are timed by the wall clock, so the stage pays for its digests, its final checks
and any gap that it leaves. A bare copy loop is timed by the wall clock too, and compared with the
rate that the stage reports. So is a kernel that reads the memory in the stage's order, and compares
it with nothing.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from in_process import each_stage
from watching import Watch

from fleetburn.backends.hardware import Sensors
from fleetburn.backends.nvidia.device import CudaDevice
from fleetburn.backends.nvidia.machine import real_machine
from fleetburn.plan.options import make_plan
from fleetburn.stages.base import Go, Stage, Work
from fleetburn.stages.gemm.runner import GemmStage
from fleetburn.stages.links.runner import COPY_BYTES

Load = Callable[[float], float]  # runs for the given seconds, and returns its rate

BARE_BATCH = 8
# Reads as sweep.cu does: 256 threads of four loads, and with `rows`, lines that are 64 KiB apart.
BARE_READ = """
extern "C" __global__ void read_all(const uint4* memory, unsigned rows, unsigned* sink) {
  unsigned bits = 0;
  for (int n = 0; n < 4; ++n) {
    unsigned line = blockIdx.x * 128 + n * 32 + threadIdx.x / 8;
    if (rows) line = line % rows * 512 + line / rows;
    const uint4 cell = __ldcg(memory + line * 8ull + threadIdx.x % 8);
    bits += cell.x ^ cell.y ^ cell.z ^ cell.w;
  }
  if (bits == 0x9e3779b1u) *sink = bits;  // all but never, yet the compiler must keep the loads
}
"""


def checked(stage: Stage, seconds: float) -> float:
    began = time.perf_counter()
    total = sum(stage.run(Go(seconds, time.time()), lambda: False), Work())
    took = time.perf_counter() - began
    if total.wrong:
        raise SystemExit(f"wrong results: {total.mismatches}")
    partly_rated = total.rated_s < 0.99 * total.seconds
    return total.amount and total.amount / (total.rated_s if partly_rated else took)


def bare_products(stage: GemmStage, seconds: float) -> float:
    ring, count, began = stage.ring, 0, time.perf_counter()
    while time.perf_counter() < began + seconds:
        products = [replace(ring.product(count + n), slot=0) for n in range(BARE_BATCH)]
        ring.engine.submit(products, [])
        if count:  # one batch always waits behind the one that runs
            ring.engine.collect()
        count += BARE_BATCH
    ring.engine.collect()
    return count * ring.shape.operations / 1e12 / (time.perf_counter() - began)


def bare_copies(device: CudaDevice, direction: str, seconds: float) -> float:
    import cupy
    from cupy.cuda import runtime

    host = device.far_end(None, COPY_BYTES, 2).buffers
    gpu = device.buffer(COPY_BYTES), device.buffer(COPY_BYTES)
    routes = {"to-gpu": [(gpu[0], host[0])], "from-gpu": [(host[1], gpu[1])]}
    chosen = routes.get(direction) or routes["to-gpu"] + routes["from-gpu"]
    streams = [cupy.cuda.Stream(non_blocking=True) for _ in chosen]
    count, began = 0, time.perf_counter()
    while time.perf_counter() < began + seconds:
        for _ in range(4 * BARE_BATCH):
            for (target, source), stream in zip(chosen, streams, strict=True):
                kind = runtime.memcpyDefault
                runtime.memcpyAsync(target.address, source.address, COPY_BYTES, kind, stream.ptr)
                count += 1
        runtime.deviceSynchronize()
    return count * COPY_BYTES / 1e9 / (time.perf_counter() - began)


def bare_reads(device: CudaDevice, size: int, is_strided: bool, seconds: float) -> float:
    import cupy

    device.arena.clear()  # so this is the stage's own buffer
    memory, kernel = device.buffer(size), cupy.RawKernel(BARE_READ, "read_all")
    rows = size // 2**16 if is_strided else 0
    arguments = cupy.uint64(memory.address), cupy.uint32(rows), cupy.empty(1, cupy.uint32)
    kernel.compile()
    count, began = 0, time.perf_counter()
    while time.perf_counter() < began + seconds:
        for _ in range(BARE_BATCH):
            kernel((size // 2**14,), (256,), arguments)
        cupy.cuda.runtime.deviceSynchronize()
        count += BARE_BATCH
    return count * size / 1e9 / (time.perf_counter() - began)


def compare(loads: dict[str, Load], seconds: float, turns: int, sensors: Sensors) -> None:
    loads["checked"](seconds / 2)  # warms the card
    rates: dict[str, list[float]] = {name: [] for name in loads}
    for number in range(turns if len(loads) > 1 else 1):
        # The order alternates, so that a card that is still heating favours neither.
        for name in list(loads)[:: -1 if number % 2 else 1]:
            with Watch(sensors) as watch:
                began = time.perf_counter()
                rates[name].append(loads[name](seconds))
            print(f"  {name:8}{rates[name][-1]:9.1f} {watch.between(began + 0.3, began + seconds)}")
    if "bare" in rates:
        ours, theirs = (statistics.median(rates[name]) for name in ("checked", "bare"))
        print(f"  medians: checked {ours:.1f}, bare {theirs:.1f}, ratio {ours / theirs:.4f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--profile", help="the profile whose stages to run (default: quick)")
    parser.add_argument("--stages", help="run only these stages")
    parser.add_argument("--seconds", type=float, default=10, help="the length of each turn")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--gpu", type=int, default=0)
    options = parser.parse_args()
    plan = make_plan({"profile": options.profile, "stages": options.stages})

    machine = real_machine()
    sensors = machine.gpus[options.gpu]
    print(f"{sensors.identity.name}, driver {machine.facts.driver}")
    for device, spec, stage in each_stage(sensors.identity, plan):
        workload, loads = stage.workload, {"checked": partial(checked, stage)}
        if isinstance(stage, GemmStage):
            loads["bare"] = partial(bare_products, stage)
        elif spec.kind == "links":
            loads["bare"] = partial(bare_copies, device, spec.direction)
        elif spec.kind == "memory" and spec.access != "random":
            is_strided = spec.access == "strided"
            loads["bare"] = partial(bare_reads, device, workload.covered_bytes, is_strided)
        covered = workload.covered_bytes / workload.free_bytes
        print(f"{workload.name} {workload.unit}; {workload.settings}; {covered:.1%} of free memory")
        compare(loads, options.seconds, options.turns, sensors)


if __name__ == "__main__":
    main()
