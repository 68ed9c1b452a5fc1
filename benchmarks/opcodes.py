"""Names the opcodes that a transformer's training step executes, and `quick` does not.

    python benchmarks/opcodes.py

It needs Nsight Compute and PyTorch. The training step is that of the application LLM. Variants of
an opcode, such as its types, are not told apart.
"""

import argparse
import os
import re
import time
from collections import Counter

from in_process import each_stage
from nsight import profile

from fleetburn.backends.nvidia.machine import real_machine
from fleetburn.plan.options import make_plan
from fleetburn.stages.base import Go

_METRIC = "sass__inst_executed_per_opcode"


def run_training_step() -> None:
    os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"  # as the application sets it
    import torch

    from fleetburn.stages.application.pytorch.decoder import Decoder
    from fleetburn.stages.application.pytorch.episodes import Episodes

    episodes = Episodes(Decoder, "cuda")
    with torch.cuda.profiler.profile():
        episodes._step()  # the same kernels as in its CUDA graph
        torch.cuda.synchronize()


def run_quick() -> None:
    plan = make_plan({"profile": "quick", "memory": "6GiB"})  # a profiler may back it all up
    for _, _, stage in each_stage(real_machine().gpus[0].identity, plan):
        from cupyx.profiler import profile as profiling  # only once the GPU has been chosen

        with profiling():
            list(stage.run(Go(0.001, time.time()), lambda: False))


PARTS = {"training": run_training_step, "quick": run_quick}


def executed(part: str) -> Counter[str]:
    counts: Counter[str] = Counter()
    for kernel in profile(part, ["--metrics", _METRIC, "--print-metric-instances", "details"]):
        for opcode, count in re.findall(r"([A-Z][A-Z0-9_]*): (\d[\d,]*)", kernel[_METRIC]):
            counts[opcode] += int(count.replace(",", ""))
    if not counts.total():
        raise SystemExit(f"Nsight Compute counted no opcode in {part}")
    print(f"{part} executes {len(+counts)} opcodes:", *sorted(+counts), flush=True)
    return +counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--part", choices=PARTS, help=argparse.SUPPRESS)
    if part := parser.parse_args().part:
        PARTS[part]()
        return

    burn, training = executed("quick"), executed("training")
    left = training.keys() - burn.keys()
    print(f"{len(left)} are left. Their shares of the step's instructions:")
    for opcode in sorted(left, key=training.__getitem__, reverse=True):
        print(f"  {opcode:12}{training[opcode] / training.total():10.4%}")


if __name__ == "__main__":
    main()
