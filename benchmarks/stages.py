"""Times each stage on one GPU, alternating with a bare, unchecked loop where there is one.

    python benchmarks/stages.py [--stages gemm,links] [--seconds 10] [--turns 3] [--gpu 0]

A bare GEMM loop computes the same products from the same operands into one buffer, and never reads
them. Both sides are timed by the wall clock, so the stage pays for its digests, its final checks
and any gap that it leaves. A bare copy loop is timed by the wall clock too, and compared with the
rate that the stage reports.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in a worker

from watching import Watch

from fleetburn.backends.hardware import Sensors
from fleetburn.backends.nvidia.device import CudaDevice
from fleetburn.backends.nvidia.machine import real_machine
from fleetburn.plan.options import make_plan
from fleetburn.stages.base import Go, Stage, Work
from fleetburn.stages.context import StageContext, factory_for
from fleetburn.stages.gemm.runner import GemmStage
from fleetburn.stages.links.runner import COPY_BYTES

Load = Callable[[float], float]  # runs for the given seconds, and returns its rate

BARE_BATCH = 8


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
    device = CudaDevice(sensors.identity)
    device.reserve(device.usable_bytes)
    print(f"{sensors.identity.name}, driver {machine.facts.driver}")
    for spec in plan.stages:
        if spec.skip_reason(device.capability, gpus=1):
            continue
        factory = factory_for(spec, StageContext(device))
        factory.precompute()
        device.begin(spec, None)
        stage = factory.stage(factory.context)
        workload, loads = stage.workload, {"checked": partial(checked, stage)}
        if isinstance(stage, GemmStage):
            loads["bare"] = partial(bare_products, stage)
        elif spec.kind == "links":
            loads["bare"] = partial(bare_copies, device, spec.direction)
        covered = workload.covered_bytes / workload.free_bytes
        print(f"{workload.name} {workload.unit}; {workload.settings}; {covered:.1%} of free memory")
        compare(loads, options.seconds, options.turns, sensors)


if __name__ == "__main__":
    main()
