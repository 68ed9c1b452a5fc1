"""Measures the time, CPU and memory that `fleetburn burn` uses besides its load. Linux only.

python benchmarks/command.py [SECONDS]
"""

import contextlib
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from fleetburn import api
from fleetburn.model.record import Record
from fleetburn.report.text import summary
from fleetburn.store.records import parse_record


@dataclass(frozen=True)
class Usage:
    at: float
    cpu_s: float
    resident_mib: float


def usage(pid: int) -> Usage:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    cpu_s = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
    return Usage(time.time(), cpu_s, int(fields[21]) * os.sysconf("SC_PAGE_SIZE") / 2**20)


def children(pid: int) -> list[int]:
    found = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True, check=False)
    return [int(child) for child in found.stdout.split()]


def show_idle_time(record: Record, began: float, took: float) -> None:
    """Say when the first GPU had no load: before its stages, between them, and after them."""
    stages = [stage for stage in record.gpus[0].stages if stage.loaded_s]
    starts = [record.started_at - began + stage.began_at_s for stage in stages]
    ends = [start + stage.loaded_s for start, stage in zip(starts, stages, strict=True)]
    gaps = {
        stage.workload.name: start - end
        for stage, start, end in zip(stages[1:], starts[1:], ends, strict=False)
    }
    longest = sorted(gaps, key=gaps.__getitem__, reverse=True)[:8]
    loaded_s = sum(stage.loaded_s for stage in stages)
    print(f"the load lasted {loaded_s:.2f} s, and the rest took {took - loaded_s:.2f} s:")
    print(f"  {starts[0]:.2f} s before it, of which {record.started_at - began:.2f} s to list GPUs")
    print(f"  {sum(gaps.values()):.2f} s between its {len(stages)} stages, the most before these:")
    print("   ", ", ".join(f"{name} ({gaps[name]:.2f})" for name in longest))
    print(f"  {took - ends[-1]:.2f} s after it")


def main() -> None:
    seconds = float(sys.argv[1]) if sys.argv[1:] else 60.0
    history: dict[int, list[Usage]] = {}
    folder = tempfile.mkdtemp(prefix="fleetburn-")  # kept, in case the burn finds something
    command = [sys.executable, "-m", "fleetburn", "burn", str(seconds), "--output", folder]
    began = time.time()
    burn = subprocess.Popen(command, stdout=subprocess.DEVNULL)
    while burn.poll() is None:
        for pid in (burn.pid, *children(burn.pid)):
            try:
                history.setdefault(pid, []).append(usage(pid))
            except OSError:
                continue  # it has just ended
        with contextlib.suppress(subprocess.TimeoutExpired):
            burn.wait(0.1)  # a sleep would add to the command's time
    took = time.time() - began
    print(f"{summary(api.report(folder))}\nSaved in {folder}\n")
    record = parse_record(next(Path(folder, "records").glob("*.json")).read_bytes())
    if not record.load_started_at:
        raise SystemExit("no load ran")

    print(f"the command took {took - seconds:.2f} s more than its {seconds:g} s")
    show_idle_time(record, began, took)
    for gpu in record.gpus:
        for stage in gpu.stages[:1]:
            workload, power = stage.workload, stage.power_w
            print(f"GPU {gpu.identity.index}, {workload.name}: {stage.rate and stage.rate.stats}")
            if power and gpu.before.power_limit_w:
                share = power.mean / gpu.before.power_limit_w
                print(f"  power: {power.mean:.1f} W, {share:.1%} of the limit")
    for pid, usages in history.items():
        loaded = [u for u in usages if 1 < u.at - record.load_started_at < seconds - 1]
        if len(loaded) > 1:
            first, middle, last = loaded[0], loaded[len(loaded) // 2], loaded[-1]
            print(
                f"{'supervisor' if pid == burn.pid else 'worker'}: "
                f"{(last.cpu_s - first.cpu_s) / (last.at - first.at):.3f} of a core under load, "
                f"{last.cpu_s / took:.3f} in all; resident MiB at the start, middle and end: "
                f"{first.resident_mib:.1f}, {middle.resident_mib:.1f}, {last.resident_mib:.1f}"
            )


if __name__ == "__main__":
    main()
