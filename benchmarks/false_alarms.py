"""Counts the healthy fleets of 10,000 GPUs that have a false failure, with every host judged.

    python benchmarks/false_alarms.py [FLEETS]

Each GPU's speed in each stage is drawn on its own, which is the hardest case.
"""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from fleetburn.model.limits import Limits
from fleetburn.verdict.judge import judge
from support.fleets import record, speed_factors

HOSTS = 1250


def main() -> None:
    fleets, clean = int(sys.argv[1]) if sys.argv[1:] else 20, 0
    for seed in range(fleets):
        drawn = speed_factors(seed, HOSTS, independent=True)
        records = [record(f"host{n}", host) for n, host in enumerate(drawn)]
        totals = judge(records, Limits()).totals
        print(f"fleet {seed}: {totals}", flush=True)
        clean += not (totals.failed or totals.incomplete)
    print(f"{clean} of {fleets} fleets have no failure")


if __name__ == "__main__":
    main()
