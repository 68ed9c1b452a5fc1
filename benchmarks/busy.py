"""Shows how busy each kernel of `compute` and `units` keeps the parts of the GPU, in percent.

    python benchmarks/busy.py [--stages compute,units]

It needs Nsight Compute, and the metrics of compute capability 8.6 or newer. "issue" is the share of
clocks in which the schedulers start an instruction. Near 100, no unit can be fed any faster.
"""

import argparse

from in_process import each_stage
from nsight import profile

from fleetburn.backends.nvidia.machine import real_machine
from fleetburn.plan.options import make_plan

_PEAK = "avg.pct_of_peak_sustained_elapsed"
_METRICS = {
    "issue": "sm__issue_active",
    "tensor": "sm__pipe_tensor_cycles_active",
    "FMA": "sm__pipe_fma_cycles_active",
    "FP16": "sm__inst_executed_pipe_fma_type_fp16",
    "FP64": "sm__pipe_fp64_cycles_active",
    "ALU": "sm__pipe_alu_cycles_active",
    "special": "sm__inst_executed_pipe_xu",
    "LSU": "sm__inst_executed_pipe_lsu",
    "L2": "lts__throughput",
    "DRAM": "dram__throughput",
}
_ROUNDS = 200  # milliseconds of work, beside which starting a kernel takes no time


def launch_each(stages: str) -> None:
    gpu = real_machine().gpus[0].identity
    for _, _, stage in each_stage(gpu, make_plan({"stages": stages})):
        from cupyx.profiler import profile as profiling  # only once the GPU has been chosen

        with profiling():
            stage.submit(_ROUNDS)
            stage.collect()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--stages", default="compute,units")
    parser.add_argument("--part", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part:
        launch_each(options.part)
        return

    metrics = [f"{metric}.{_PEAK}" for metric in _METRICS.values()]
    kernels = profile(options.stages, ["--metrics", ",".join(metrics), "--cache-control", "none"])
    print(f"{'kernel':22}", *(f"{part:>7}" for part in _METRICS))
    for kernel in kernels:
        shares = (kernel.get(metric, "-") for metric in metrics)
        print(f"{kernel['Kernel Name']:22}", *(f"{share:>7}" for share in shares))


if __name__ == "__main__":
    main()
