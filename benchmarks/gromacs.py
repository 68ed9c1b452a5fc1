"""Times GROMACS through fleetburn, alternating with the same command run directly.

python benchmarks/gromacs.py [--gromacs FILE] [--atoms 300k] [--seconds 12] [--runs 3]
"""

import argparse
import statistics
import subprocess
import tempfile
from pathlib import Path

from fleetburn import api
from fleetburn.plan.profile import load_profile
from fleetburn.stages.application import water
from fleetburn.stages.application.gromacs_log import read_log


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gromacs", default="gmx")
    parser.add_argument("--atoms", default="300k")
    parser.add_argument("--seconds", type=float, default=12)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    entry = {"kind": "GMS", "duration": options.seconds}
    (spec,) = load_profile({"stages": [{**entry, "atoms": options.atoms}]}).stages
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)

        def gmx(*arguments: str) -> None:
            subprocess.run(
                [options.gromacs, *arguments], cwd=folder, capture_output=True, check=True
            )

        water.make_water(spec.scale, True, folder, gmx)
        # This wrapper saves fleetburn's arguments, so that the direct run can use the same.
        spy, noted = folder / "spy", folder / "arguments"
        spy.write_text(
            f'#!/bin/sh\ncase "$*" in *-maxh*) printf "%s\\n" "$@" > "{noted}";; esac\n'
            f'exec "{options.gromacs}" "$@"\n'
        )
        spy.chmod(0o755)
        profile = {"stages": [{**entry, "tpr": str(folder / water.TPR)}]}
        ours, by_hand = [], []
        for run in range(options.runs):
            report = api.burn(profile=profile, gpus=[0], gromacs=spy, output=folder / str(run))
            (host,) = report.hosts.values()
            assert host.verdict == "pass", host.findings
            ours.append(host.rates[0].mean)
            gmx(*noted.read_text().splitlines())
            by_hand.append(float(read_log(folder / "md.log").ns_per_day))
        print("gmx", *noted.read_text().split())
    print(f"through fleetburn: {ours} ns/day\nby hand: {by_hand} ns/day")
    print(f"ratio of the medians: {statistics.median(ours) / statistics.median(by_hand):.4f}")


if __name__ == "__main__":
    main()
