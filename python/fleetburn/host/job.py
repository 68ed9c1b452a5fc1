"""A detached burn, which speaks to the collection's `job` module through files in one folder.

job.json       in: what to run
stop           in: its presence stops the load
progress.json  out: rewritten as the burn goes on
record.json    out: rewritten too; final once its state is not "running"
disk_error     out: blank, or why the final record could not be written
"""

import sys
from dataclasses import dataclass
from pathlib import Path

from .. import codec
from ..errors import UsageError
from ..files import write_atomically
from ..plan.model import Plan
from ..record import Problem, Record, record_of_problem
from ..record_file import record_text
from .keeper import disk_problem
from .supervisor import Controls, run_plan, stop_on_signals

_ERROR_BYTES = 1024


@dataclass(frozen=True)
class Job:
    host: str
    plan: Plan
    start_at: float


def main() -> None:
    folder = Path(sys.argv[1])
    job = codec.loads(Job, (folder / "job.json").read_bytes())

    def save(record: Record) -> None:
        write_atomically(folder / "record.json", record_text(record))

    # Made now, since a full disk would have no room for it.
    (folder / "disk_error").write_bytes(b" " * _ERROR_BYTES)
    with stop_on_signals() as signalled:
        controls = Controls(
            stop_wanted=lambda: signalled() or (folder / "stop").exists(),
            show=lambda progress: write_atomically(folder / "progress.json", codec.dumps(progress)),
            save=save,
            start_at=job.start_at,
        )
        try:
            record = run_plan(job.plan, job.host, controls)
        except UsageError as error:
            record = record_of_problem(job.host, Problem("not_run", str(error)), job.plan)
        try:
            save(record)
        except OSError as error:
            with (folder / "disk_error").open("r+b") as room:
                room.write(disk_problem(error).detail.encode(errors="replace")[:_ERROR_BYTES])
