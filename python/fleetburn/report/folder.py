"""A run's folder: run.json, a record for each host under records/, and the reports."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from .. import codec
from ..errors import FormatError, UsageError
from ..files import write_atomically
from ..record import MAX_RECORD_BYTES, Problem, Record, parse_record, record_of_problem
from ..verdict.judge import judge
from ..verdict.limits import Limits
from ..verdict.outcome import Report

JSON_NAME, JUNIT_NAME = "report.json", "junit.xml"

_DEFAULT_PARENT = "fleetburn-runs"
_RUN_FORMAT = 1
_LONGEST_NAME = 200  # file systems allow 255 bytes


@dataclass(frozen=True)
class Run:
    """Who took part, so that a record that goes missing is missed, and by what limits."""

    hosts: tuple[str, ...]
    limits: Limits
    format: int = _RUN_FORMAT


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.records = path / "records"
        self._run = path / "run.json"

    @classmethod
    def begin(cls, path: Path | None, hosts: Sequence[str], limits: Limits) -> "RunFolder":
        """Make the folder. An earlier run in it moves aside, not to be lost or taken for this."""
        try:
            folder = cls(
                path.expanduser().absolute() if path else _new_folder(Path(_DEFAULT_PARENT))
            )
            folder.path.mkdir(parents=True, exist_ok=True)
            own = (folder._run, folder.records, folder.path / JSON_NAME, folder.path / JUNIT_NAME)
            if earlier := [entry for entry in own if entry.exists()]:
                aside = _new_folder(folder.path / "earlier")
                for entry in earlier:
                    entry.rename(aside / entry.name)
            folder.records.mkdir()
            write_atomically(folder._run, codec.dumps(Run(tuple(hosts), limits), indent=1))
        except OSError as error:
            where = path or _DEFAULT_PARENT
            raise UsageError(f"cannot write to {where}: {error.strerror}") from None
        return folder

    def save(self, record: Record) -> None:
        write_atomically(self._record_path(record.host), codec.dumps(record))

    def judge(self, limit_changes: Mapping[str, Any]) -> Report:
        """By the run's own limits, but for those changed."""
        records, limits = self._load()
        return judge(records, replace(limits, **limit_changes))

    def _load(self) -> tuple[list[Record], Limits]:
        """A damaged or missing record becomes one that says so, and spares the rest."""
        run = self._load_run()
        expected = {self._record_path(host): host for host in run.hosts}
        others = sorted({*self.records.glob("[!.]*.json")} - {*expected})
        if not expected and not others:
            raise UsageError(f"{self.path} holds no records; give the folder that a burn wrote")
        records = {host: _read(path, host, exact=True) for path, host in expected.items()}
        for path in others:
            record = _read(path, unquote(path.stem), exact=False)
            if record.host in records:
                raise UsageError(f"{path} is a second record of {record.host}; keep one")
            records[record.host] = record
        return list(records.values()), run.limits

    def _load_run(self) -> Run:
        if not self._run.exists():
            return Run((), Limits())
        try:
            run = codec.loads(Run, _content(self._run))
        except (OSError, FormatError) as error:
            raise UsageError(f"cannot read {self._run}: {error}") from None
        if run.format != _RUN_FORMAT:
            raise UsageError(f"{self._run} has format {run.format}; upgrade fleetburn")
        return run

    def _record_path(self, host: str) -> Path:
        name = quote(host, safe="")
        if len(name) > _LONGEST_NAME:
            name = f"{name[:100]}-{hashlib.sha256(name.encode()).hexdigest()}"
        return self.records / f"{name}.json"


def _new_folder(parent: Path) -> Path:
    parent.mkdir(parents=True, exist_ok=True)
    stamp = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    path, attempt = parent.absolute() / stamp, 1
    while True:
        try:
            path.mkdir()
        except FileExistsError:
            attempt += 1
            path = path.with_name(f"{stamp}-{attempt}")
        else:
            return path


def _content(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, MAX_RECORD_BYTES + 1))


def _read(path: Path, host: str, exact: bool) -> Record:
    try:
        record = parse_record(_content(path))
        if exact and record.host != host:
            raise FormatError(f"it is the record of {record.host}")
    except (OSError, FormatError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        return record_of_problem(host, Problem("bad_record", f"records/{path.name}: {reason}"))
    return record
