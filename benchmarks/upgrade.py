"""Measures the noise between runs of the profile `upgrade`, and whether real slowdowns are caught.

    python benchmarks/upgrade.py DIR [--runs 5] [--no-slowdowns] [BURN'S ARGUMENTS]
    python benchmarks/upgrade.py DIR --proof [--seconds 200] [--rehearse]

It makes the runs that DIR lacks, and judges each against every other. Then it runs one probe under
each slowdown of slow_driver.c, which needs a C compiler on x86 Linux, and judges that against all.

--proof instead burns with --baseline, so that losses are measured again: ten healthy pairs, and
then three runs whose launches cost 30% more. It exits 0 if the former pass and the latter are
caught. It leaves out the runs that do not fit in --seconds; the same command then adds them.
--rehearse does this on a simulated host.
"""

import argparse
import itertools
import json
import os
import subprocess
import sys
import tempfile
import time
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
PAIRS, SLOWED_RUNS = 10, 3
SHORT_BURN = ["5", "--stages", "probe"]
SLOWED_RUN_S = 32  # on an H100, with all of its pauses and repeats
SIMULATED_FAULTS = {
    "healthy-4": {"kind": "spell", "factor": 0.6, "duration": "3s"},
    "slowed": {"kind": "slow", "factor": 1 / 1.3},
}


def burn_command(folder: Path, arguments: list[str]) -> list[str]:
    command = [sys.executable, "-m", "fleetburn", "burn", "--profile", "upgrade", *arguments]
    return [*command, "--gpus", "0", "--output", str(folder)]


def burn(folder: Path, arguments: list[str], **environment: str) -> None:
    if not (folder / "records").exists():
        command = burn_command(folder, arguments)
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
    print(f"{len(hosts)} comparisons: {verdicts(hosts)}")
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


def simulated_host(run: Path) -> Path:
    faults = [
        {"gpu": 0, "stage": "probe-launch", **fault}
        for name, fault in SIMULATED_FAULTS.items()
        if run.name.startswith(name)
    ]
    path = run.with_suffix(".yml")
    path.write_text(json.dumps({"speed": 20, "seed": run.name.split("-")[1], "faults": faults}))
    return path


def compared_burn(
    run: Path, baseline: Path | None, rehearse: bool, **environment: str
) -> api.HostReport:
    """Make the run unless it exists, and print its result. Its own output goes to a log."""
    began, log = time.monotonic(), run.with_suffix(".log")
    how = "kept from before"
    if not (run / "report.json").exists():
        arguments = [*SHORT_BURN, *(["--baseline", str(baseline)] if baseline else [])]
        arguments += ["--simulate", str(simulated_host(run))] if rehearse else []
        with log.open("w") as output:
            command, env = burn_command(run, arguments), os.environ | environment
            subprocess.run(command, env=env, stdout=output, stderr=output, check=False)
        if not (run / "report.json").exists():
            sys.exit(f"{run.name} wrote no report:\n{log.read_text()}")
        how = f"{time.monotonic() - began:.1f} s, against {baseline.name if baseline else 'none'}"
    (host,) = api.report(run).hosts.values()
    again = host.baseline.remeasured if host.baseline else ()
    print(
        f"{run.name} ({how}): {host.verdict}; {len(again)} figures measured again, "
        f"{sum(each.recovered for each in again)} recovered"
    )
    for each in host.findings:
        if each.severity != "info" or (again and each.code == "unclear"):
            print(f"  {each.severity} {each.code}: {each.message}")
    sys.stdout.flush()
    return host


def is_caught(host: api.HostReport) -> bool:
    figures = host.baseline.figures if host.baseline else ()
    names = (each.name or "" for each in figures if each.result == "regression")
    return host.verdict == "fail" and any(name.startswith("launch") for name in names)


def prove(folder: Path, seconds: float, rehearse: bool) -> bool:
    """Each healthy run is the next one's baseline, so ten pairs take eleven runs."""
    last_start = time.monotonic() + seconds - SLOWED_RUN_S  # of a slowed run
    folder.mkdir(parents=True, exist_ok=True)
    if not (library := folder / "slow_driver.so").exists():
        compiled("slow_driver", folder)  # first, so that a missing compiler wastes no GPU time
    runs = [folder / "healthy-0"]
    if compared_burn(runs[0], None, rehearse).verdict not in ("pass", "warn"):
        return False
    healthy: list[api.HostReport] = []
    while len(healthy) < PAIRS and time.monotonic() < last_start:
        runs.append(folder / f"healthy-{len(runs)}")
        healthy.append(compared_burn(runs[-1], runs[-2], rehearse))
    slowed: list[api.HostReport] = []
    slow_driver = {"LD_AUDIT": str(library.resolve()), "SLOW_DRIVER": "launch"}
    for baseline in reversed(runs[-SLOWED_RUNS:]):
        if not slowed or time.monotonic() < last_start:
            run = folder / f"slowed-{len(slowed) + 1}"
            slowed.append(compared_burn(run, baseline, rehearse, **slow_driver))
    passed = sum(host.verdict in ("pass", "warn") for host in healthy)
    caught = sum(map(is_caught, slowed))
    print(f"{passed} of {len(healthy)} healthy pairs passed: {verdicts(healthy)}")
    print(f"{caught} of {len(slowed)} slowed runs were caught")
    if (len(healthy), len(slowed)) != (PAIRS, SLOWED_RUNS):
        print("The time ran out. The same command adds the missing runs.")
    return passed == PAIRS and caught == len(slowed)


def verdicts(hosts: list[api.HostReport]) -> dict[str, int]:
    return dict(Counter(host.verdict for host in hosts))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--slowdowns", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--proof", action="store_true")
    parser.add_argument("--seconds", type=float, default=200)
    parser.add_argument("--rehearse", action="store_true")
    options, arguments = parser.parse_known_args()
    if options.proof and arguments:
        parser.error("--proof takes no arguments for the burn")
    if options.rehearse and not options.proof:
        parser.error("--rehearse needs --proof")
    if options.proof:
        sys.exit(0 if prove(options.folder, options.seconds, options.rehearse) else 1)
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
