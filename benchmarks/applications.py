"""Repeats the profile `applications`, and prints each rate, its spread and the GPU's utilisation.

    python benchmarks/applications.py DIR [--runs 3] [BURN'S ARGUMENTS]

It makes the runs that DIR lacks, on GPU 0, and judges each with every other as its baseline.
To run only some applications, name them, as in `--stages LLM 20s`.
Under each rate are its settings, which say whether LAMMPS used Kokkos.
"""

import argparse
import itertools
import statistics
import subprocess
import sys
from collections import Counter, defaultdict
from pathlib import Path

from fleetburn import api
from fleetburn.model.record import StageResult
from fleetburn.store.records import read_record


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=3)
    options, arguments = parser.parse_known_args()
    runs = [options.folder / str(number) for number in range(options.runs)]
    by_name: dict[str, list[StageResult]] = defaultdict(list)
    for run in runs:
        if not (run / "records").exists():
            command = [sys.executable, "-m", "fleetburn", "burn", "--stages", "applications"]
            command += [*arguments, "--gpus", "0", "--output", str(run)]
            subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
        (path,) = run.glob("records/*.json")
        record, (host,) = read_record(path), api.report(run).hosts.values()
        if record.started_at is None:
            sys.exit(f"{run} did not start: {host.findings[0].message}")
        print(f"{run}: {host.verdict} in {record.ended_at - record.started_at:.0f} s")
        for finding in host.findings:
            print(f"  {finding.severity} {finding.code}: {finding.message}")
        for stage in record.gpus[0].stages:
            if stage.rate:
                by_name[stage.workload.name].append(stage)
    for name, stages in by_name.items():
        show(name, stages)
    pairs = itertools.permutations(runs, 2)
    print("against each other:", dict(Counter(api.report(a, baseline=b).verdict for a, b in pairs)))


def show(name: str, stages: list[StageResult]) -> None:
    rates = [stage.rate.stats.mean for stage in stages]
    median = statistics.median(rates)
    used = [stage.utilisation_percent.mean for stage in stages if stage.utilisation_percent]
    watts = [stage.power_w.mean for stage in stages if stage.power_w]
    print(
        f"{name:9} {median:10.5g} {stages[0].workload.unit:10}"
        f" spread {100 * (max(rates) - min(rates)) / median:5.2f}%"
        f"  utilisation {statistics.median(used or [0]):3.0f}%"
        f"  {statistics.median(watts or [0]):3.0f} W"
        f"  waited for a CPU {max(stage.cpu_wait_percent or 0 for stage in stages):4.1f}%"
        f"  {len({stage.ballots for stage in stages if stage.ballots})} digests"
    )
    print(f"{'':9} {stages[0].workload.settings}")
    for measures in zip(*(stage.measures for stage in stages if stage.measures), strict=True):
        median = statistics.median(measure.median for measure in measures)
        print(f"{'':9} {median:10.5g} {measures[0].unit:10} {measures[0].name}")


if __name__ == "__main__":
    main()
