"""Manages a run's folder, which holds run.json, each host's record, and the reports."""

import contextlib
import hashlib
import os
import re
import shutil
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from ..errors import FormatError, UsageError
from ..model.limits import NOT_IN_MODELS, Limits
from ..model.record import Record
from ..system.boot import this_boot
from ..system.files import read_start, write_atomically
from . import codec
from .folder_lock import FolderLock
from .records import MAX_RECORD_BYTES, record_text
from .sources import RecordSource, load_record, source_at

JSON_NAME, JUNIT_NAME, BUNDLES_NAME = "report.json", "junit.xml", "bundles"
HTML_NAME, CSV_NAME, FAILED_NAME = "report.html", "gpus.csv", "failed-hosts.txt"
PORTS_CSV_NAME, NODE_CSV_NAME, RETEST_NAME = "ports.csv", "node.csv", "retest-hosts.txt"

DEFAULT_PARENT = "fleetburn-runs"
_REPORT_NAMES = (
    JSON_NAME,
    JUNIT_NAME,
    HTML_NAME,
    CSV_NAME,
    PORTS_CSV_NAME,
    NODE_CSV_NAME,
    FAILED_NAME,
    RETEST_NAME,
)
_BASELINE_NAME = "baseline-records"  # not "baseline", which users call their own folders
_RUN_FORMAT = 1
_MAX_NAME_LENGTH = 200  # file systems allow 255 bytes


@dataclass(frozen=True)
class RunManifest:
    """Holds run.json. It lists the hosts so that a missing record is noticed."""

    hosts: tuple[str, ...]
    limits: Limits
    format: int = _RUN_FORMAT
    has_baseline: bool = False
    checked_at: float | None = None  # only a check has it: Unix time, by the controller's clock


@dataclass(frozen=True)
class Baseline:
    """Points to each host's latest record in an earlier run. `files` is keyed by file name."""

    path: Path
    files: Mapping[str, Path]

    @classmethod
    def at(cls, path: Path) -> "Baseline":
        """Open a run's folder as a baseline, or the copy of a baseline that is stored in one."""
        kept = _record_files(path.expanduser()) if path.name == _BASELINE_NAME else None
        return cls(path, kept or _latest_records(path, "baseline"))

    @classmethod
    def for_a_burn(cls, path: Path, simulated: Collection[bool]) -> "Baseline":
        """Open the baseline, and refuse a useless one before hours are spent on the burn.

        `simulated` has a flag for each host of the new run.
        """
        baseline, why = cls.at(path), "it holds no finished stage"
        for source in baseline.sources().values():
            record = load_record(source, None)
            stages = (stage for gpu in record.gpus for stage in gpu.stages)
            has_traffic = record.fabric and any(test.gbps for test in record.fabric.tests)
            if not (has_traffic or any(each.finished and not each.skipped for each in stages)):
                why = f"{record.host}: {record.problems[0].detail}" if record.problems else why
            elif record.simulated not in simulated:
                why = "a simulated GPU and a real one are never compared"
            elif record.state != "finished":
                why = f"{record.host}: its burn was cut short, or is still running"
            else:
                return baseline
        raise UsageError(f"{path} has no burn that can be this run's baseline ({why[:300]})")

    def sources(self) -> dict[str, RecordSource]:
        return {name: source_at(path) for name, path in self.files.items()}


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.records = path / "records"
        self._manifest = path / "run.json"
        self._bundles = path / BUNDLES_NAME
        self.jobs = path / ".jobs"  # the playbook's state of each host's burn
        self.peers = path / "peers"  # in a retest, the records of the rest of the fleet
        self._baseline = path / _BASELINE_NAME
        self.inherited_plans = path / "inherited-plans.json"  # in a retest; see plan/retest.py
        self.earlier_results = path / "earlier-results.json"
        self._of_a_retest = (self.inherited_plans, self.earlier_results)
        self._reports = tuple(path / name for name in _REPORT_NAMES)
        folders = (self.records, self.peers, self._baseline, self.jobs, self._bundles)
        self._contents = (self._manifest, *folders, *self._of_a_retest, *self._reports)
        self._lock: FolderLock | None = None
        self._created: list[Path] = []  # by `begin`, innermost first
        self._earlier_run: Path | None = None  # where `begin` moved the folder's previous contents

    @classmethod
    def latest(cls) -> "RunFolder":
        if not (runs := cls.saved()):
            raise UsageError(f"there is no run in {DEFAULT_PARENT}; give the folder of a burn")
        return runs[0]

    @classmethod
    def saved(cls) -> list["RunFolder"]:
        """Return the burns in the default location, newest first."""
        found = Path(DEFAULT_PARENT).absolute().glob("*/run.json")
        runs = (cls(run.parent) for run in sorted(found, key=lambda run: -run.stat().st_mtime))
        return [run for run in runs if not run.is_check]

    @classmethod
    def begin_check(cls, path: Path | None, hosts: Sequence[str], limits: Limits) -> "RunFolder":
        """Create the folder for a check. A burn in `path` stays in place: it may still run."""
        if path and cls(path := path.expanduser())._holds_a_burn():
            path = _new_dated_folder(path / "checks")
        folder = cls.begin(path, hosts, limits)
        folder._save_manifest(RunManifest(tuple(hosts), limits, checked_at=time.time()))
        return folder

    def _holds_a_burn(self) -> bool:
        entries = (*self._contents, self.path / "upgrade.json")
        return not self.is_check and any(entry.exists() for entry in entries)

    @classmethod
    def begin(
        cls,
        path: Path | None,
        hosts: Sequence[str],
        limits: Limits,
        fleet: Path | None = None,
        baseline: Baseline | None = None,
        stay_locked: bool = False,
    ) -> "RunFolder":
        """Create the folder for a new run. A run that is already there is moved to earlier/.

        With `stay_locked`, no other run can begin in it until `unlock` is called.
        """
        if fleet:
            _latest_records(fleet, "fleet")  # refuse a wrong path before anything is moved
        try:
            given = (path or Path(DEFAULT_PARENT)).expanduser().absolute()
            created = [each for each in (given, *given.parents) if not each.exists()]
            folder = cls(given if path else _new_dated_folder(given))
            folder._created = created if path else [folder.path, *created]
            folder.path.mkdir(parents=True, exist_ok=True)
            with contextlib.ExitStack() as at_the_end:
                folder._lock = FolderLock(folder.path)
                at_the_end.callback(folder.unlock)
                folder._fill(hosts, limits, fleet, baseline)
                if stay_locked:
                    at_the_end.pop_all()
        except OSError as error:
            where = path or DEFAULT_PARENT
            raise UsageError(f"cannot write to {where}: {error.strerror}") from None
        return folder

    def _fill(
        self, hosts: Sequence[str], limits: Limits, fleet: Path | None, baseline: Baseline | None
    ) -> None:
        if baseline and baseline.path.expanduser().samefile(self.path):
            self._check_not_own_baseline()
        linked = baseline and self._link_baseline(baseline)  # before it is moved to earlier/
        if earlier := [entry for entry in self._contents if entry.exists()]:
            self._earlier_run = _new_dated_folder(self.path / "earlier")
            for entry in earlier:
                entry.rename(self._earlier_run / entry.name)
        self.records.mkdir()
        if fleet:
            self.keep_peers(self.after_move(fleet), hosts)
        if linked:
            linked.rename(self._baseline)
        self._save_manifest(RunManifest(tuple(hosts), limits, has_baseline=bool(baseline)))

    def after_move(self, run: Path) -> Path:
        """Return where a run is now, since `begin` may have moved it from here to earlier/."""
        run = run.expanduser().absolute()
        return self._earlier_run if self._earlier_run and run.samefile(self.path) else run

    def unlock(self) -> None:
        if self._lock:
            self._lock.release()
            self._lock = None  # a folder without an open file can go to another process

    def _check_not_own_baseline(self) -> None:
        """Refuse a failed run as its own baseline, or repeating the command would pass."""
        if self._baseline.exists() and (self.path / FAILED_NAME).exists():
            raise UsageError(
                f"the run in {self.path} did not pass, and would become its own retest's baseline. "
                f"Give {self._baseline} to keep the baseline that it had, or another output "
                "folder to accept this one"
            )

    def keep_peers(self, fleet: Path, hosts: Sequence[str]) -> None:
        """Link the other hosts' records into the folder, so that it can be judged anywhere."""
        files = _latest_records(fleet, "fleet")
        shutil.rmtree(self.peers, ignore_errors=True)
        self.peers.mkdir()
        retested = {self._record_path(host).name for host in hosts}
        for name, path in files.items():
            if name not in retested:
                _link_or_copy(path, self.peers / name)

    def _link_baseline(self, baseline: Baseline) -> Path:
        """Link its records into a temporary folder, which the caller renames when complete."""
        linked = self.path / f".baseline.{os.getpid()}"
        shutil.rmtree(linked, ignore_errors=True)
        linked.mkdir()
        for name, path in baseline.files.items():
            _link_or_copy(path, linked / name)
        return linked

    def baseline(self) -> Baseline | None:
        """Return the baseline that is stored in this folder, if the run has one."""
        kept = self._load_manifest().has_baseline
        return Baseline(self._baseline, _record_files(self._baseline)) if kept else None

    def baseline_record_of(self, host: str) -> Record:
        path = self._baseline / self._record_path(host).name
        return load_record(RecordSource(str(path), host), None)

    def replace_baseline(self, baseline: Baseline) -> None:
        """Store `baseline` in this folder, and move the previous one to earlier/."""
        run, linked = self._load_manifest(), self._link_baseline(baseline)
        if self._baseline.exists():
            self._baseline.rename(_new_dated_folder(self.path / "earlier") / self._baseline.name)
        linked.rename(self._baseline)
        self._save_manifest(replace(run, has_baseline=True))

    def hosts(self) -> tuple[str, ...]:
        return self._load_manifest().hosts

    @property
    def checked_at(self) -> float | None:
        """Return None for a burn. A damaged run.json is taken for one, which passes nothing."""
        try:
            return self._load_manifest().checked_at
        except UsageError:
            return None

    @property
    def is_check(self) -> bool:
        return self.checked_at is not None

    @property
    def has_report(self) -> bool:
        return (self.path / JSON_NAME).exists()

    def discard_reports(self) -> None:
        for path in self._reports:
            path.unlink(missing_ok=True)

    @property
    def has_records(self) -> bool:
        """Return True if it has a record of its own, or of a peer."""
        return any(any(folder.glob("[!.]*.json")) for folder in (self.records, self.peers))

    def require_burns(self, what: str) -> None:
        """Refuse a folder that cannot serve as `what`, such as a later run's fleet."""
        _latest_records(self.path, what)

    def failed_hosts(self) -> set[str]:
        """Return the names in failed-hosts.txt, where an odd name is written as a pattern."""
        if not (path := self.path / FAILED_NAME).exists():
            return set()
        return set(map(_name_in_pattern, path.read_text("utf-8", "replace").splitlines()))

    def mark_newest(self) -> None:
        """Runs are ordered by the time of their run.json."""
        self._manifest.touch()

    def rejoin(self, hosts: Sequence[str], limits: Limits, baseline: Baseline | None) -> None:
        """Update the hosts, limits and baseline of a run that is resumed before its report."""
        if baseline and baseline.path != self._baseline:
            linked = self._link_baseline(baseline)
            shutil.rmtree(self._baseline, ignore_errors=True)
            linked.rename(self._baseline)
        self._save_manifest(RunManifest(tuple(hosts), limits, has_baseline=bool(baseline)))

    def _save_manifest(self, run: RunManifest) -> None:
        write_atomically(self._manifest, codec.dumps(run, indent=1))

    def undo_begin(self) -> None:
        """Restore the folder as it was, because the run was refused before any load."""
        shutil.rmtree(self.records)
        shutil.rmtree(self.peers, ignore_errors=True)
        shutil.rmtree(self._baseline, ignore_errors=True)
        for path in (self._manifest, *self._of_a_retest):
            path.unlink(missing_ok=True)
        earlier = self._earlier_run
        for entry in list(earlier.iterdir()) if earlier else ():
            entry.rename(self.path / entry.name)
        self.unlock()
        for folder in (earlier, earlier.parent) if earlier else self._created:
            with contextlib.suppress(OSError):  # it holds other runs
                folder.rmdir()

    def save(self, record: Record) -> None:
        write_atomically(self._record_path(record.host), record_text(record))

    def record_of(self, host: str) -> Record:
        return load_record(RecordSource(str(self._record_path(host)), host), None)

    def bundle_path(self, host: str, folder: Path | None = None) -> Path:
        return (folder or self._bundles) / f"{file_name(host)}.tar.gz"

    def records_of(self, hosts: Collection[str]) -> Iterator[Record]:
        """Yield these hosts' records one at a time, including any that were copied in by hand."""
        boot, sources = this_boot(), self.sources()
        wanted = (source for source in sources if source.host in hosts or not source.host_is_known)
        return (r for source in wanted if (r := load_record(source, boot)).host in hosts)

    def limits(self) -> Limits:
        return self._load_manifest().limits

    def peer_sources(self, own: Sequence[RecordSource], fleet: Path | None) -> list[RecordSource]:
        """Return the saved records of the other hosts, with those of `fleet` taking precedence."""
        earlier = _record_files(self.peers) | (_latest_records(fleet, "fleet") if fleet else {})
        retested = {Path(source.path).name for source in own}
        return [source_at(path) for name, path in earlier.items() if name not in retested]

    def sources(self) -> list[RecordSource]:
        expected = {self._record_path(host): host for host in self.hosts()}
        others = [path for path in _record_files(self.records).values() if path not in expected]
        if not expected and not others:
            raise UsageError(f"{self.path} holds no records; give the folder that a burn wrote")
        sources = (RecordSource(str(path), host) for path, host in expected.items())
        return [*sources, *map(source_at, others)]

    def _load_manifest(self) -> RunManifest:
        if not self._manifest.exists():
            return RunManifest((), Limits())
        try:
            run = codec.loads(RunManifest, read_start(self._manifest, MAX_RECORD_BYTES))
            _check_models(run.limits)
        except (OSError, FormatError) as error:
            raise UsageError(f"cannot read {self._manifest}: {error}") from None
        if run.format != _RUN_FORMAT:
            raise UsageError(f"{self._manifest} has format {run.format}; upgrade fleetburn")
        return run

    def _record_path(self, host: str) -> Path:
        return self.records / f"{file_name(host)}.json"


def _check_models(limits: Limits) -> None:
    """Check the entries of `models`, which the codec takes for mappings of anything."""
    for model, entry in limits.models.items():
        try:
            codec.from_data(Limits, entry)
            if general := entry.keys() & NOT_IN_MODELS:
                raise FormatError(f"{min(general)} cannot differ by model")
        except FormatError as error:
            raise FormatError(f"limits: models: {model[:100]}: {error}") from None


def file_name(host: str) -> str:
    name = quote(host, safe="")
    if len(name) > _MAX_NAME_LENGTH:
        return f"{name[:100]}-{hashlib.sha256(name.encode()).hexdigest()}"
    return name


def _name_in_pattern(line: str) -> str:
    """Undo `host_pattern` of report/failed_hosts.py."""
    if not (line.startswith("~") and line.endswith("\\Z")):
        return line
    return re.sub(r"\\U(00(?:0[0-9a-f]|10)[0-9a-f]{4})", lambda m: chr(int(m[1], 16)), line[1:-2])


def _new_dated_folder(parent: Path) -> Path:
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


def _record_files(folder: Path) -> dict[str, Path]:
    return {path.name: path for path in sorted(folder.glob("[!.]*.json"))}


def _link_or_copy(path: Path, link: Path) -> None:
    try:
        link.hardlink_to(path.resolve())
    except OSError:  # it is on another file system
        shutil.copyfile(path, link)


def _latest_records(path: Path, what: str) -> dict[str, Path]:
    """Return each host's latest record file in a run, including a retest's saved peers."""
    run = RunFolder(path.expanduser())
    if run.is_check:
        raise UsageError(f"the {what} {path} is a check, which ran no load; give a burn's folder")
    if not (files := _record_files(run.peers) | _record_files(run.records)):
        raise UsageError(f"the {what} {path} holds no records; give the folder of an earlier run")
    return files
