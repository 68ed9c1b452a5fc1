"""Runs a detached burn. It exchanges these files in one folder with the `job` module and polls.

job.json       in: what to run
baseline.json  in: the baseline's probes, if there are any
stop           in: its presence stops the load
progress.json  out: rewritten as the burn goes on
outlook.json   out: the interim verdict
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
from ...model.earlier_probe import EarlierProbe
from ...model.progress import Progress
from ...model.record import Problem, Record, record_of_problem
from ...store import codec
from ...store.records import record_text
from ...system.files import write_atomically
from ...verdict.interim import failures_so_far
from ..checkpointer import disk_problem
from ..passed_burns import note_passed_burn
from ..supervisor import Controls, run_plan, stop_on_signals
from .job_spec import InterimVerdict, JobSpec
from .prometheus import textfile

_ERROR_BYTES = 1024
_JUDGE_EVERY_S = 3.0


class _Job:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._spec = codec.loads(JobSpec, (folder / "job.json").read_bytes())
        self._progress = Progress(time.time(), "ended", 0, 0, 0, ())
        self._interim, self._judged_at = InterimVerdict(), -math.inf

    def run(self) -> None:
        spec, folder = self._spec, self._folder
        # Reserve room for the message now, since a full disk would have none.
        (folder / "disk_error").write_bytes(b" " * _ERROR_BYTES)
        with stop_on_signals() as signalled:
            controls = Controls(
                stop_wanted=lambda: signalled() or (folder / "stop").exists(),
                show=self._show,
                save=self._save,
                start_at=spec.start_at,
                invitation=spec.invitation,
                limits=spec.limits,
                baseline=lambda _: self._baseline(),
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

    def _baseline(self) -> tuple[EarlierProbe, ...]:
        path = self._folder / "baseline.json"
        return codec.loads(tuple[EarlierProbe, ...], path.read_bytes()) if path.exists() else ()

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
                self._interim = InterimVerdict(ended, failures_so_far(record, self._spec.limits))
                if ended and not self._interim.failures:
                    note_passed_burn(record)
                self._export()  # first, so that no poll finds a failure that the metrics lack
                write_atomically(self._folder / "outlook.json", codec.dumps(self._interim))
            except Exception:  # noqa: BLE001 - a fault in mere display must not end a long burn
                traceback.print_exc()

    def _export(self) -> None:
        if self._spec.prometheus_dir:
            # The name includes the host's, since hosts may share the folder.
            path = Path(self._spec.prometheus_dir, f"fleetburn-{self._folder.parent.name}.prom")
            with contextlib.suppress(OSError):  # the folder was checked at the start
                write_atomically(path, textfile(self._spec, self._progress, self._interim))
                path.chmod(0o644)  # node_exporter runs as another user


def main() -> None:
    _Job(Path(sys.argv[1])).run()
