"""Simulated hosts at their worst: how late a run ends, and what a long one takes. Linux only.

python benchmarks/survival.py
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from command import usage

HANGS = {
    "CUDA blocks under load": [{"gpu": 0, "kind": "hang"}],
    "NVML blocks for every GPU": [{"gpu": "all", "kind": "hang", "library": "nvml"}],
    "CUDA blocks at one GPU's start, then on all others, and NVML too": [
        {"gpu": 0, "kind": "hang", "when": "before"},
        {"gpu": "all", "kind": "hang", "library": "nvml"},
        {"gpu": "all", "kind": "hang"},
    ],
}


def start(folder: Path, host: dict[str, object], *arguments: str) -> subprocess.Popen[bytes]:
    (folder / "host.yml").write_text(json.dumps(host))
    command = [sys.executable, "-m", "fleetburn", "burn", "--simulate", "host.yml", *arguments]
    return subprocess.Popen([*command, "--output", "run"], cwd=folder, stdout=subprocess.DEVNULL)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for what, faults in HANGS.items():
            began = time.time()
            status = start(folder, {"gpus": 3, "faults": faults}, "10").wait()
            print(
                f"{what}: status {status}, {time.time() - began - 10:.0f} s after its planned end"
            )
        long_run(folder, "--profile", "soak")
        long_run(folder, "--stages", "gemm-bf16")


def long_run(folder: Path, *arguments: str) -> None:
    burn, sizes = start(folder, {"gpus": 8, "speed": 1500}, "72h", *arguments), []
    while burn.poll() is None:
        sizes.append(usage(burn.pid).resident_mib)
        time.sleep(1)
    (record,) = folder.glob("run/records/*")
    quarters = ", ".join(f"{max(sizes[: len(sizes) * n // 4]):.0f}" for n in (1, 2, 3, 4))
    print(f"72 h on 8 GPUs, {' '.join(arguments)}: status {burn.returncode}")
    print(f"  the record has {record.stat().st_size / 1e6:.1f} MB")
    print(f"  the supervisor's most resident MiB by the end of each quarter: {quarters}")


if __name__ == "__main__":
    main()
