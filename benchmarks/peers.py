"""Compares the drop-in commands with the gpu-burns that they replace, on GPU 0. Linux only.

    python benchmarks/peers.py --wilicc PATH/gpu_burn --intel00000 PATH/gpu-burn [--seconds 20]

Build both from their sources, outside this repository. Each command gets the same flags. Its rate
is the median of what its own progress line shows in the second half of its load.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import time
from pathlib import Path

from watching import Watch

from fleetburn.backends.nvidia.machine import real_machine

PROGRESS = re.compile(rb"proc'd: (\d+) \((\d+) (Gflop/s|GB/s)\)")
CASES = {
    "fp32": [],
    "tf32": ["-tc"],
    "fp64": ["-d"],
    "compute": ["-mode", "compute"],
    "memory": ["-mode", "memory"],
}
# Our compute and memory modes run several stages. Only the first is compared; this is its share.
FIRST_KIND = {"compute": 0.5, "memory": 0.25}


def measure(label: str, command: list[str], cwd: Path | None, share: float, watch: Watch) -> None:
    seen: dict[bytes, tuple[float, int]] = {}  # by the count of results, so each rate counts once
    began, unit = time.perf_counter(), b""
    with subprocess.Popen(command, cwd=cwd, stdout=subprocess.PIPE) as process:
        assert process.stdout
        while text := os.read(process.stdout.fileno(), 65536):
            for count, rate, unit in PROGRESS.findall(text):  # noqa: B007 - the last unit is kept
                if int(rate):
                    seen.setdefault(count, (time.perf_counter(), int(rate)))
    took = time.perf_counter() - began
    if process.returncode or not seen:
        raise SystemExit(f"{' '.join(command)} failed with status {process.returncode}")
    first, last = min(seen.values())[0], max(seen.values())[0]
    end = last if share == 1 else first + 0.9 * share * (last - first)
    start = min((first + end) / 2, end - 1)
    rate = statistics.median(rate for at, rate in seen.values() if start <= at <= end)
    print(
        f"  {label:11}{rate:9.0f} {unit.decode():8}{watch.between(start, end)}; took {took:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--wilicc", type=Path, required=True)
    parser.add_argument("--intel00000", type=Path, required=True)
    parser.add_argument("--seconds", default="20")
    parser.add_argument("--cases", default=",".join(CASES))
    options = parser.parse_args()

    with Watch(real_machine().gpus[0]) as watch:
        for case in options.cases.split(","):
            print(case)
            flags = [*CASES[case], "-i", "0", options.seconds]
            ours = "intel00000" if case in FIRST_KIND else "wilicc"
            # fleetburn runs last, when the card is hottest.
            if case not in FIRST_KIND:
                peer = options.wilicc.absolute()  # it finds its kernel in the current folder
                measure("wilicc", [str(peer), "-stts", "1", *flags], peer.parent, 1, watch)
            measure("intel00000", [str(options.intel00000), *flags], None, 1, watch)
            code = f"import sys, fleetburn.cli.drop_ins.gpu_burn as it; sys.exit(it.{ours}())"
            share = FIRST_KIND.get(case, 1)
            measure("fleetburn", [sys.executable, "-c", code, *flags], None, share, watch)


if __name__ == "__main__":
    main()
