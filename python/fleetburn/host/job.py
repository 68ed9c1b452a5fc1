"""A detached burn, which speaks to the collection's `job` module through files in one folder.

job.json       in: what to run
stop           in: its presence stops the load
progress.json  out: rewritten as the burn goes on
record.json    out: rewritten too; final once its state is not "running"
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from .. import codec
from ..errors import UsageError
from ..files import write_atomically
from ..plan.model import Plan
from ..record import Problem, record_of_problem
from .supervisor import Controls, run_plan, stop_on_signals


@dataclass(frozen=True)
class Job:
    host: str
    plan: Plan
    start_at: float


def main() -> None:
    folder = Path(sys.argv[1])
    job = codec.loads(Job, (folder / "job.json").read_bytes())

    def write(name: str, value: object) -> None:
        write_atomically(folder / name, codec.dumps(value))

    with stop_on_signals() as signalled:
        controls = Controls(
            stop_wanted=lambda: signalled() or (folder / "stop").exists(),
            show=lambda progress: write("progress.json", progress),
            save=lambda record: write("record.json", record),
            start_at=job.start_at,
        )
        try:
            record = run_plan(job.plan, job.host, controls)
        except UsageError as error:
            record = record_of_problem(job.host, Problem("not_run", str(error)), job.plan)
        write("record.json", record)
