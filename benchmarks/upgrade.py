"""Measures the noise between runs of the profile `upgrade`, and whether real slowdowns are caught.

    python benchmarks/upgrade.py DIR [--runs 5] [--no-slowdowns] [BURN'S ARGUMENTS]

It makes the runs that DIR lacks, and judges each against every other. Then it runs one probe under
each slowdown of slow_driver.c, which needs a C compiler on x86 Linux, and judges that against all.
"""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from native import compiled

from fleetburn import api
from fleetburn.store.records import read_record
from fleetburn.verdict.baseline.rule import Kind, of_probe

# For each slowdown, the probe that should see it and its seconds in the profile.
PROBES = {
    "launch": ("launch", 24),
    "kernel": ("pairs", 5),
    "copies": ("copies", 20),
    "overlap": ("overlap", 6),
}


def burn(folder: Path, arguments: list[str], **environment: str) -> None:
    if not (folder / "records").exists():
        command = [sys.executable, "-m", "fleetburn", "burn", "--profile", "upgrade", *arguments]
        command += ["--gpus", "0", "--output", str(folder)]
        subprocess.run(command, env=os.environ | environment, stdout=subprocess.DEVNULL, check=True)


def judged(run: Path, baseline: Path) -> api.HostReport:
    (host,) = api.report(run, baseline=baseline).hosts.values()
    return host


def show_noise(runs: list[Path]) -> None:
    (path,) = runs[0].glob("records/*.json")
    stages = read_record(path).gpus[0].stages
    kinds = {each.name: of_probe(each, False).kind for stage in stages for each in stage.measures}
    hosts = [judged(*pair) for pair in itertools.permutations(runs, 2)]
    compared = [host.baseline for host in hosts if host.baseline]
    by_family = defaultdict(list)
    for figure in (figure for each in compared for figure in each.figures):
        family: Kind = "copy" if figure.stage.startswith("links") else "rate"
        by_family[kinds.get(figure.name or "", family)].append(figure)
    print(f"{len(hosts)} comparisons: {dict(Counter(host.verdict for host in hosts))}")
    print(f"findings: {dict(Counter(each.code for host in hosts for each in host.findings))}")
    print(f"digests in each: {sorted({each.digests for each in compared})}")
    for family, figures in by_family.items():
        worst = max(figures, key=lambda figure: figure.worse_percent)
        where = f"{worst.name or worst.stage} {worst.size or ''}"
        print(
            f"{family:8} {len(figures) // len(hosts):3} figures, limit {worst.limit_percent:g}%, "
            f"at most {worst.worse_percent:.1f}% worse: {where}"
        )


def show_slowdown(slowed: Path, runs: list[Path]) -> None:
    hosts = [judged(slowed, run) for run in runs]
    found = [each for host in hosts for each in host.findings if each.code == "regression"]
    print(f"{slowed.name}: caught against {len(found)} of {len(runs)} runs")
    for finding in found[:1]:
        print(f"  {finding.message}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--slowdowns", action=argparse.BooleanOptionalAction, default=True)
    options, arguments = parser.parse_known_args()
    runs = [options.folder / f"run-{number + 1}" for number in range(options.runs)]
    for run in runs:
        burn(run, arguments)
    show_noise(runs)
    with tempfile.TemporaryDirectory() as folder:
        for slowdown, (probe, seconds) in PROBES.items() if options.slowdowns else ():
            library, slowed = compiled("slow_driver", Path(folder)), options.folder / slowdown
            stages = [str(seconds), "--stages", f"probe-{probe}"]
            burn(slowed, stages, LD_AUDIT=str(library), SLOW_DRIVER=slowdown)
            show_slowdown(slowed, runs)


if __name__ == "__main__":
    main()
