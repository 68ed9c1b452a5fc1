"""The checked GEMM stage against a bare cuBLASLt loop, in turns on one GPU.

    python benchmarks/gemm.py [--precision bf16] [--seconds 10] [--turns 3] [--gpu 0]

The bare loop computes the same products from the same operands into one buffer, and never reads
them. Both sides are timed by the wall clock, from the first launch to the last result, so the
stage pays for its digests, its final checks and any gap that it leaves.
"""

import argparse
import os
import statistics
import threading
import time
from collections.abc import Callable
from dataclasses import replace

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in a worker

from fleetburn.gpu.device import CudaDevice
from fleetburn.gpu.machine import real_machine
from fleetburn.hardware import Sensors
from fleetburn.plan.model import GemmSpec
from fleetburn.stages.gemm import GemmStage

BARE_BATCH = 32


def checked(stage: GemmStage, seconds: float) -> float:
    """Runs the stage for its planned time, and returns the tera-operations done."""
    works = list(stage.run(stopped=lambda: False))
    if any(work.wrong for work in works):
        raise SystemExit(f"wrong results: {[work.mismatches for work in works if work.wrong]}")
    return sum(work.amount for work in works)


def bare(stage: GemmStage, seconds: float) -> float:
    engine, count, deadline = stage.engine, 0, time.perf_counter() + seconds
    while time.perf_counter() < deadline:
        engine.submit([replace(stage.product(count + n), slot=0) for n in range(BARE_BATCH)], [])
        if count:  # one batch always waits behind the one that runs
            engine.collect()
        count += BARE_BATCH
    engine.collect()
    return count * engine.operations / 1e12


def turn(
    load: Callable[[GemmStage, float], float], stage: GemmStage, seconds: float, sensors: Sensors
) -> float:
    samples, over = [], threading.Event()

    def watch() -> None:
        over.wait(1.5)  # NVML's power is an average over the last second
        while not over.wait(0.25):
            samples.append(sensors.sample())

    threading.Thread(target=watch, daemon=True).start()
    began = time.perf_counter()
    rate = load(stage, seconds) / (time.perf_counter() - began)
    over.set()
    watts = statistics.fmean([sample.power_w or 0 for sample in samples] or [0])
    clock = statistics.fmean([sample.sm_clock_mhz or 0 for sample in samples] or [0])
    print(f"{load.__name__:8}{rate:8.1f} {stage.workload.unit}{watts:7.1f} W{clock:6.0f} MHz")
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--precision", default="bf16")
    parser.add_argument("--seconds", type=float, default=10, help="of each turn")
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--gpu", type=int, default=0)
    options = parser.parse_args()

    machine = real_machine()
    sensors = machine.gpus[options.gpu]
    device = CudaDevice(sensors.identity)
    stage = GemmStage(GemmSpec(options.seconds, options.precision), device)
    workload = stage.workload
    print(f"{sensors.identity.name}, driver {machine.facts.driver}, {workload.library}")
    print(f"{workload.name}, {workload.settings}")

    checked(stage, options.seconds)  # warms the card
    rates: dict[str, list[float]] = {"bare": [], "checked": []}
    for number in range(options.turns):
        # The order alternates, so that a card that is still heating favours neither.
        for load in (bare, checked)[:: -1 if number % 2 else 1]:
            rates[load.__name__].append(turn(load, stage, options.seconds, sensors))
    ours, theirs = (statistics.median(rates[name]) for name in ("checked", "bare"))
    print(f"medians: checked {ours:.1f}, bare {theirs:.1f}, ratio {ours / theirs:.4f}")


if __name__ == "__main__":
    main()
