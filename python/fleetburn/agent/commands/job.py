"""A detached burn, which speaks to the collection's `job` module through files in one folder.

job.json       in: what to run
stop           in: its presence stops the load
progress.json  out: rewritten as the burn goes on
outlook.json   out: the failures so far
record.json    out: rewritten too; final once its state is not "running"
disk_error     out: blank, or why the final record could not be written
"""

import contextlib
import math
import sys
import time
import traceback
from pathlib import Path

from ...errors import UsageError
from ...model.progress import Progress
from ...model.record import Problem, Record, record_of_problem
from ...store import codec
from ...store.records import record_text
from ...system.files import write_atomically
from ...verdict.interim import failures_so_far
from ..checkpointer import disk_problem
from ..supervisor import Controls, run_plan, stop_on_signals
from .job_spec import JobSpec, Outlook
from .prometheus import textfile

_ERROR_BYTES = 1024
_JUDGE_EVERY_S = 3.0


class _Job:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._spec = codec.loads(JobSpec, (folder / "job.json").read_bytes())
        self._progress = Progress(time.time(), "ended", 0, 0, 0, ())
        self._outlook, self._judged_at = Outlook(), -math.inf

    def run(self) -> None:
        spec, folder = self._spec, self._folder
        # Made now, since a full disk would have no room for it.
        (folder / "disk_error").write_bytes(b" " * _ERROR_BYTES)
        with stop_on_signals() as signalled:
            controls = Controls(
                stop_wanted=lambda: signalled() or (folder / "stop").exists(),
                show=self._show,
                save=self._save,
                start_at=spec.start_at,
            )
            try:
                record = run_plan(spec.plan, spec.host, controls)
            except UsageError as error:
                record = record_of_problem(spec.host, Problem("not_run", str(error)), spec.plan)
            try:
                self._save(record)
            except OSError as error:
                with (folder / "disk_error").open("r+b") as room:
                    room.write(disk_problem(error).detail.encode(errors="replace")[:_ERROR_BYTES])
            self._export()

    def _show(self, progress: Progress) -> None:
        self._progress = progress
        write_atomically(self._folder / "progress.json", codec.dumps(progress))
        self._export()

    def _save(self, record: Record) -> None:
        write_atomically(self._folder / "record.json", record_text(record))
        ended = record.state != "running"
        if ended or (record.gpus and time.monotonic() > self._judged_at + _JUDGE_EVERY_S):
            self._judged_at = time.monotonic()
            try:
                self._outlook = Outlook(ended, failures_so_far(record, self._spec.limits))
                write_atomically(self._folder / "outlook.json", codec.dumps(self._outlook))
            except Exception:  # noqa: BLE001 - what is only shown must not end a day's burn
                traceback.print_exc()

    def _export(self) -> None:
        if self._spec.prometheus_dir:
            # Named as the host's jobs are, since hosts may share the folder.
            path = Path(self._spec.prometheus_dir, f"fleetburn-{self._folder.parent.name}.prom")
            with contextlib.suppress(OSError):  # the folder was checked at the start
                write_atomically(path, textfile(self._spec, self._progress, self._outlook))
                path.chmod(0o644)  # the exporter has an account of its own


def main() -> None:
    _Job(Path(sys.argv[1])).run()
