"""A run's folder: run.json, a record for each host under records/, and the reports."""

import contextlib
import hashlib
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from .. import codec
from ..boot import made_here, this_boot
from ..errors import FormatError, UsageError
from ..files import read_start, write_atomically
from ..record import Boot, Problem, Record, record_of_problem
from ..record_file import MAX_RECORD_BYTES, read_record, record_text
from ..verdict.judge import judge
from ..verdict.limits import Limits
from ..verdict.outcome import Report

JSON_NAME, JUNIT_NAME, BUNDLES_NAME = "report.json", "junit.xml", "bundles"
HTML_NAME, CSV_NAME, FAILED_NAME = "report.html", "gpus.csv", "failed-hosts.txt"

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
        self._bundles = path / BUNDLES_NAME
        self.jobs = path / ".jobs"  # what the playbook knows of the hosts' burns
        self.peers = path / "peers"  # in a retest, the records of the rest of the fleet
        reports = (JSON_NAME, JUNIT_NAME, HTML_NAME, CSV_NAME, FAILED_NAME)
        folders = (self.records, self.peers, self.jobs, self._bundles)
        self._own = (self._run, *folders, *(path / name for name in reports))
        self._made: list[Path] = []  # the folders that `begin` made, the innermost first
        self._aside: Path | None = None

    @classmethod
    def latest(cls) -> "RunFolder":
        if not (runs := cls.saved()):
            raise UsageError(f"there is no run in {_DEFAULT_PARENT}; give the folder of a burn")
        return runs[0]

    @classmethod
    def saved(cls, given: Path | None = None) -> list["RunFolder"]:
        """The runs in the default place and in the folder given, the newest first."""
        runs = {*Path(_DEFAULT_PARENT).absolute().glob("*/run.json")}
        runs |= {*given.expanduser().absolute().glob("run.json")} if given else set()
        return [cls(run.parent) for run in sorted(runs, key=lambda run: -run.stat().st_mtime)]

    @classmethod
    def begin(
        cls, path: Path | None, hosts: Sequence[str], limits: Limits, fleet: Path | None = None
    ) -> "RunFolder":
        """Make the folder. An earlier run in it moves aside, not to be lost or taken for this."""
        try:
            given = (path or Path(_DEFAULT_PARENT)).expanduser().absolute()
            made = [each for each in (given, *given.parents) if not each.exists()]
            folder = cls(given if path else _new_folder(given))
            folder._made = made if path else [folder.path, *made]
            folder.path.mkdir(parents=True, exist_ok=True)
            if earlier := [entry for entry in folder._own if entry.exists()]:
                folder._aside = _new_folder(folder.path / "earlier")
                for entry in earlier:
                    entry.rename(folder._aside / entry.name)
            folder.records.mkdir()
            if fleet:
                moved = folder._aside if fleet.samefile(folder.path) else None
                folder._keep_peers(cls(moved or fleet), hosts)
            write_atomically(folder._run, codec.dumps(Run(tuple(hosts), limits), indent=1))
        except OSError as error:
            where = path or _DEFAULT_PARENT
            raise UsageError(f"cannot write to {where}: {error.strerror}") from None
        return folder

    def _keep_peers(self, fleet: "RunFolder", hosts: Sequence[str]) -> None:
        """So that a retest is judged alike wherever its folder goes. Links take no room."""
        self.peers.mkdir()
        paths = (*fleet.peers.glob("[!.]*.json"), *fleet.records.glob("[!.]*.json"))
        retested = {self._record_path(host).name for host in hosts}
        for name, path in {path.name: path for path in paths if path.name not in retested}.items():
            try:
                (self.peers / name).hardlink_to(path)
            except OSError:  # another file system
                shutil.copyfile(path, self.peers / name)

    def hosts(self) -> tuple[str, ...]:
        return self._load_run().hosts

    def rejoin(self, hosts: Sequence[str], limits: Limits) -> None:
        """Go on with a run that has no report yet."""
        write_atomically(self._run, codec.dumps(Run(tuple(hosts), limits), indent=1))

    def withdraw(self) -> None:
        """Undo `begin`, for a run that was refused before its load."""
        shutil.rmtree(self.records)
        self._run.unlink()
        for entry in list(self._aside.iterdir()) if self._aside else ():
            entry.rename(self.path / entry.name)
        for folder in (self._aside, self._aside.parent) if self._aside else self._made:
            with contextlib.suppress(OSError):  # it holds other runs
                folder.rmdir()

    def save(self, record: Record) -> None:
        write_atomically(self._record_path(record.host), record_text(record))

    def record_of(self, host: str) -> Record:
        return _read(self._record_path(host), host, None, exact=True)

    def bundle_path(self, host: str, folder: Path | None = None) -> Path:
        return (folder or self._bundles) / f"{file_name(host)}.tar.gz"

    def judge(self, limit_changes: Mapping[str, Any]) -> Report:
        """By the run's own limits, but for those changed."""
        records, limits = self.load()
        retested = {record.host for record in records}
        paths = sorted(self.peers.glob("[!.]*.json"))
        saved = (_read(path, unquote(path.stem), None, exact=False) for path in paths)
        peers = {record.host: record for record in saved if record.host not in retested}
        return judge(records, replace(limits, **limit_changes), list(peers.values()))

    def load(self) -> tuple[list[Record], Limits]:
        """A damaged or missing record becomes one that says so, and spares the rest."""
        run = self._load_run()
        expected = {self._record_path(host): host for host in run.hosts}
        others = sorted({*self.records.glob("[!.]*.json")} - {*expected})
        if not expected and not others:
            raise UsageError(f"{self.path} holds no records; give the folder that a burn wrote")
        boot = this_boot()
        records = {host: _read(path, host, boot, exact=True) for path, host in expected.items()}
        for path in others:
            record = _read(path, unquote(path.stem), boot, exact=False)
            if record.host in records:
                raise UsageError(f"{path} is a second record of {record.host}; keep one")
            records[record.host] = record
        return list(records.values()), run.limits

    def _load_run(self) -> Run:
        if not self._run.exists():
            return Run((), Limits())
        try:
            run = codec.loads(Run, read_start(self._run, MAX_RECORD_BYTES))
        except (OSError, FormatError) as error:
            raise UsageError(f"cannot read {self._run}: {error}") from None
        if run.format != _RUN_FORMAT:
            raise UsageError(f"{self._run} has format {run.format}; upgrade fleetburn")
        return run

    def _record_path(self, host: str) -> Path:
        return self.records / f"{file_name(host)}.json"


def file_name(host: str) -> str:
    name = quote(host, safe="")
    if len(name) > _LONGEST_NAME:
        return f"{name[:100]}-{hashlib.sha256(name.encode()).hexdigest()}"
    return name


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


def _read(path: Path, host: str, boot: Boot | None, exact: bool) -> Record:
    try:
        record = read_record(path)
        if exact and record.host != host:
            raise FormatError(f"it is the record of {record.host}")
    except (OSError, FormatError) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        return record_of_problem(host, Problem("bad_record", f"records/{path.name}: {reason}"))
    return record.as_seen_from(boot.id) if boot and made_here(record, boot) else record
