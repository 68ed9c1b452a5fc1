"""Runs a part of a benchmark under Nsight Compute, and reads the metrics of each kernel.

It does not profile a whole burn. The profiler delays every launch, which a stage would take for a
slow GPU, and answer with launches too short to be typical.
"""

import csv
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path


def profile(part: str, options: Sequence[str]) -> list[dict[str, str]]:
    """Run this script again with `--part`, and profile what it launches once it starts profiling.

    Return a row for each kernel, with "Kernel Name" and each metric.
    """
    with tempfile.TemporaryDirectory() as folder:
        log = Path(folder, "ncu.csv")
        profiler = [
            *("ncu", "--clock-control", "none", "--profile-from-start", "off"),
            *("--csv", "--page", "raw", "--print-units", "base", "--log-file", str(log)),
        ]
        script = [sys.executable, sys.argv[0], "--part", part]
        done = subprocess.run([*profiler, *options, *script], stdout=sys.stderr, check=False)
        printed = log.read_text("utf-8")
    csv.field_size_limit(len(printed))  # a metric may list every instruction of a kernel
    table = csv.DictReader(line for line in printed.splitlines() if line.startswith('"'))
    rows = [row for row in table if row["Kernel Name"]]  # the first row has the units
    if done.returncode or not rows:
        raise SystemExit(f"Nsight Compute could not profile {part}:\n{printed[-2000:]}")
    return rows
