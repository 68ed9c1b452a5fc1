"""A run's folder: run.json, a record for each host under records/, and the reports."""

import contextlib
import hashlib
import os
import shutil
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote, unquote

from ..errors import FormatError, UsageError
from ..model.limits import Limits
from ..model.record import Record
from ..system.boot import this_boot
from ..system.files import read_start, write_atomically
from . import codec
from .records import MAX_RECORD_BYTES, record_text
from .sources import Source, record_from, refuse_if_useless

JSON_NAME, JUNIT_NAME, BUNDLES_NAME = "report.json", "junit.xml", "bundles"
HTML_NAME, CSV_NAME, FAILED_NAME = "report.html", "gpus.csv", "failed-hosts.txt"

_DEFAULT_PARENT = "fleetburn-runs"
_BASELINE_NAME = "baseline-records"  # users call their own folders "baseline"
_RUN_FORMAT = 1
_LONGEST_NAME = 200  # file systems allow 255 bytes


@dataclass(frozen=True)
class Run:
    """Who took part, so that a record that goes missing is missed, and by what limits."""

    hosts: tuple[str, ...]
    limits: Limits
    format: int = _RUN_FORMAT
    has_baseline: bool = False


@dataclass(frozen=True)
class Baseline:
    """Each host's latest record in an earlier run, by file name."""

    path: Path
    files: Mapping[str, Path]

    @classmethod
    def at(cls, path: Path) -> "Baseline":
        """`path` is a run's folder, or the baseline that one keeps."""
        kept = _files(path.expanduser()) if path.name == _BASELINE_NAME else None
        return cls(path, kept or _latest_files(path, "baseline"))

    @classmethod
    def for_a_burn(cls, path: Path, simulated: Collection[bool]) -> "Baseline":
        """A burn is too long to learn only at its end that nothing can be compared."""
        baseline = cls.at(path)
        refuse_if_useless(path, baseline.sources().values(), simulated)
        return baseline

    def sources(self) -> dict[str, Source]:
        return {name: _found(path) for name, path in self.files.items()}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.records = path / "records"
        self._run = path / "run.json"
        self._bundles = path / BUNDLES_NAME
        self.jobs = path / ".jobs"  # what the playbook knows of the hosts' burns
        self.peers = path / "peers"  # in a retest, the records of the rest of the fleet
        self._baseline = path / _BASELINE_NAME
        reports = (JSON_NAME, JUNIT_NAME, HTML_NAME, CSV_NAME, FAILED_NAME)
        folders = (self.records, self.peers, self._baseline, self.jobs, self._bundles)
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
        cls,
        path: Path | None,
        hosts: Sequence[str],
        limits: Limits,
        fleet: Path | None = None,
        baseline: Baseline | None = None,
    ) -> "RunFolder":
        """Make the folder. An earlier run in it moves aside, not to be lost or taken for this."""
        if fleet:
            _latest_files(fleet, "fleet")  # a wrong one is refused before anything has moved
        try:
            given = (path or Path(_DEFAULT_PARENT)).expanduser().absolute()
            made = [each for each in (given, *given.parents) if not each.exists()]
            folder = cls(given if path else _new_folder(given))
            folder._made = made if path else [folder.path, *made]
            folder.path.mkdir(parents=True, exist_ok=True)
            if baseline and baseline.path.expanduser().samefile(folder.path):
                folder._refuse_as_next_baseline()
            linked = baseline and folder._link(baseline)  # it may be about to move aside
            if earlier := [entry for entry in folder._own if entry.exists()]:
                folder._aside = _new_folder(folder.path / "earlier")
                for entry in earlier:
                    entry.rename(folder._aside / entry.name)
            folder.records.mkdir()
            if fleet:
                moved = folder._aside if fleet.expanduser().samefile(folder.path) else None
                folder._keep_peers(moved or fleet, hosts)
            if linked:
                linked.rename(folder._baseline)
            folder._save_run(Run(tuple(hosts), limits, has_baseline=bool(baseline)))
        except OSError as error:
            where = path or _DEFAULT_PARENT
            raise UsageError(f"cannot write to {where}: {error.strerror}") from None
        return folder

    def _refuse_as_next_baseline(self) -> None:
        """Or the command that has just found a regression would pass the second time."""
        if self._baseline.exists() and (self.path / FAILED_NAME).exists():
            raise UsageError(
                f"the run in {self.path} did not pass, and would become its own retest's baseline. "
                f"Give {self._baseline} to keep the baseline that it had, or another output "
                "folder to accept this one"
            )

    def _keep_peers(self, fleet: Path, hosts: Sequence[str]) -> None:
        """So that a retest is judged alike wherever its folder goes. Links take no room."""
        self.peers.mkdir()
        retested = {self._record_path(host).name for host in hosts}
        for name, path in _latest_files(fleet, "fleet").items():
            if name not in retested:
                _link(path, self.peers / name)

    def _link(self, baseline: Baseline) -> Path:
        """Under a passing name, so that a baseline is never seen in part."""
        linked = self.path / f".baseline.{os.getpid()}"
        shutil.rmtree(linked, ignore_errors=True)
        linked.mkdir()
        for name, path in baseline.files.items():
            _link(path, linked / name)
        return linked

    def baseline(self) -> Baseline | None:
        """The one that it keeps."""
        kept = self._load_run().has_baseline
        return Baseline(self._baseline, _files(self._baseline)) if kept else None

    def adopt(self, baseline: Baseline) -> None:
        """In place of the one that it keeps, which moves aside."""
        run, linked = self._load_run(), self._link(baseline)
        if self._baseline.exists():
            self._baseline.rename(_new_folder(self.path / "earlier") / self._baseline.name)
        linked.rename(self._baseline)
        self._save_run(replace(run, has_baseline=True))

    def hosts(self) -> tuple[str, ...]:
        return self._load_run().hosts

    def rejoin(self, hosts: Sequence[str], limits: Limits, baseline: Baseline | None) -> None:
        """Go on with a run that has no report yet."""
        if baseline and baseline.path != self._baseline:
            linked = self._link(baseline)
            shutil.rmtree(self._baseline, ignore_errors=True)
            linked.rename(self._baseline)
        self._save_run(Run(tuple(hosts), limits, has_baseline=bool(baseline)))

    def _save_run(self, run: Run) -> None:
        write_atomically(self._run, codec.dumps(run, indent=1))

    def withdraw(self) -> None:
        """Undo `begin`, for a run that was refused before its load."""
        shutil.rmtree(self.records)
        shutil.rmtree(self.peers, ignore_errors=True)
        shutil.rmtree(self._baseline, ignore_errors=True)
        self._run.unlink()
        for entry in list(self._aside.iterdir()) if self._aside else ():
            entry.rename(self.path / entry.name)
        for folder in (self._aside, self._aside.parent) if self._aside else self._made:
            with contextlib.suppress(OSError):  # it holds other runs
                folder.rmdir()

    def save(self, record: Record) -> None:
        write_atomically(self._record_path(record.host), record_text(record))

    def record_of(self, host: str) -> Record:
        return record_from(Source(str(self._record_path(host)), host, exact=True), None)

    def bundle_path(self, host: str, folder: Path | None = None) -> Path:
        return (folder or self._bundles) / f"{file_name(host)}.tar.gz"

    def records_of(self, hosts: Collection[str]) -> Iterator[Record]:
        """One at a time, with those that were copied into the folder."""
        boot, sources = this_boot(), self.sources()
        wanted = (source for source in sources if source.host in hosts or not source.exact)
        return (r for source in wanted if (r := record_from(source, boot)).host in hosts)

    def limits(self) -> Limits:
        return self._load_run().limits

    def peer_sources(self, own: Sequence[Source], fleet: Path | None) -> list[Source]:
        """Return the saved records of the other hosts, with those of `fleet` taking precedence."""
        earlier = _files(self.peers) | (_latest_files(fleet, "fleet") if fleet else {})
        retested = {Path(source.path).name for source in own}
        return [_found(path) for name, path in earlier.items() if name not in retested]

    def sources(self) -> list[Source]:
        expected = {self._record_path(host): host for host in self.hosts()}
        others = [path for path in _files(self.records).values() if path not in expected]
        if not expected and not others:
            raise UsageError(f"{self.path} holds no records; give the folder that a burn wrote")
        sources = (Source(str(path), host, exact=True) for path, host in expected.items())
        return [*sources, *map(_found, others)]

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


def _files(folder: Path) -> dict[str, Path]:
    return {path.name: path for path in sorted(folder.glob("[!.]*.json"))}


def _link(path: Path, link: Path) -> None:
    try:
        link.hardlink_to(path.resolve())
    except OSError:  # another file system
        shutil.copyfile(path, link)


def _latest_files(path: Path, what: str) -> dict[str, Path]:
    """Each host's latest record in a run, which may itself have been a retest."""
    run = RunFolder(path.expanduser())
    if not (files := _files(run.peers) | _files(run.records)):
        raise UsageError(f"the {what} {path} holds no records; give the folder of an earlier run")
    return files


def _found(path: Path) -> Source:
    return Source(str(path), unquote(os.fsencode(path.stem).decode(errors="replace")), exact=False)
