"""Takes hosts to another driver batch by batch, for both an upgrade and its rollback.

Each step is a process of its own, and loads the state from files. All hosts are judged after each
batch, since more peers may fail one that had passed. A large fleet's reports take long to write, so
they wait for the last batch, unless there is news of a canary or of a failure.
"""

import shutil
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from ...errors import UsageError
from ...model.matching import is_release
from ...model.record import Problem, Record
from ...model.report import HostReport, Report
from ...report.examined_cache import ExaminedCache
from ...report.judging import judge_and_summarise
from ...report.wording import counted, reasons
from ...report.write import write_reports
from ...store import codec
from ...store.run_folder import RunFolder
from ...system.files import write_atomically
from ...verdict.baseline.works import works_of
from ..invocation import Invocation
from ..name_lists import some_of
from ..paths import hashed
from ..schedulers.settle import NodeVerdict
from ..settings import NO_RUN, Settings
from .batches import batches_of, choose_canaries, read_agenda, why_halt
from .direction import ROLLBACK, Direction
from .earlier_burns import is_only_slower
from .planner import Planner
from .results import note_changes, write_rollback_json
from .state import TEXT_NAME, Upgrade, UpgradeFolder, UpgradeHost
from .summary import summary

GOOD = ("pass", "warn")
_IN_A_LATER_BATCH = f"no verdict when this report was written; {TEXT_NAME} has its present state"

_Change = TypeVar("_Change", bound="DriverChange")


class DriverChange(ABC):
    def __init__(self, scratch: Path) -> None:
        self._scratch, self._cache = scratch, ExaminedCache(scratch / "examined")
        agenda = read_agenda(scratch)
        if not (agenda and (upgrade := UpgradeFolder(Path(agenda.folder)).load())):
            raise UsageError("the upgrade's folder is gone")
        self.agenda, self.upgrade, self.direction = agenda, upgrade, agenda.direction
        self.hosts = agenda.hosts_of(upgrade)
        self.folder = UpgradeFolder(Path(agenda.folder))

    @property
    @abstractmethod
    def run(self) -> RunFolder:
        """Return the run that has each host's latest record."""

    @abstractmethod
    def target(self, name: str) -> str:
        """Return the version or branch that the host is to run."""

    @abstractmethod
    def _spared(self) -> Sequence[str]:
        """Return the hosts that are still drained for their baseline, and keep its driver."""

    @classmethod
    def begin(
        cls: type[_Change],
        scratch: Path,
        planner: Planner,
        invocation: Invocation,
        check_mode: bool,
    ) -> _Change:
        """Save the planner's result. In check mode, work on a copy of the state."""
        shutil.rmtree(scratch, ignore_errors=True)
        (scratch / "settings").mkdir(parents=True)
        folder = UpgradeFolder(scratch / "copy") if check_mode else planner.folder
        folder.claim(scratch)
        _discard_ended_passes(folder, planner.upgrade, planner.direction)
        folder.save(planner.upgrade, new_baselines=bool(folder.baseline.hosts()))
        (scratch / "agenda.json").write_text(codec.dumps(planner.agenda(folder, invocation)))
        change = cls(scratch)
        for name, settings in planner.settings.items():
            change._save_settings(name, _for_upgrade_burns(settings, planner.folder))
        change._note_faults(planner.with_faults)
        change._open_run()
        return change

    def _open_run(self) -> None:
        self._save_placeholders(list(self.hosts))

    def schedule(self) -> None:
        agenda = self.agenda
        ready = [name for name in agenda.to_burn if self.hosts[name].previous]
        canaries = {*choose_canaries(agenda.rollout.canaries, self.hosts, ready)}
        for name in self.hosts:
            self.change(name, canary=name in canaries)
        # A rollback's play may be the whole inventory, though the upgrade had a --limit.
        in_play = len(self.upgrade.hosts.keys() & agenda.in_play)
        batches = batches_of(agenda.rollout, self.hosts, ready, in_play)
        self.agenda = replace(agenda, batches=tuple(batches))
        self._halt_if_due()

    def start(self) -> None:
        """Write the first report, once the batches are known."""
        self._take_report(self._judge(self.run))
        self._write_reports()

    def open_batch(self, names: Sequence[str]) -> None:
        if not self.agenda.batches or {*names} != {*self.agenda.batches[0]}:
            raise UsageError("Ansible's batch is not the one that was planned; run this again")
        for name in names:
            settings = codec.loads(Settings, self._settings_path(name).read_bytes())
            settings = replace(settings, upgrade_baseline=str(self.folder.baseline.path))
            self._save_settings(name, _expecting_driver(settings, self.target(name)))

    def mark_touched(self, names: Sequence[str]) -> None:
        reason = f"its {self.direction.noun} has begun, and it has no verdict yet"
        for name in names:
            self.change(name, standing="unfinished", reason=reason, touched=True)
        self._save_with_summary()
        self._save_placeholders(names)

    def take_burns(self, burn: RunFolder, names: Sequence[str]) -> Report:
        for name in names:
            self.run.save(burn.record_of(name))
            # `_take_report` takes this back unless the host passes.
            self.change(name, standing=self.direction.passed, settled=False, held_by=None)
        self.agenda = replace(self.agenda, batches=self.agenda.batches[1:])
        report = self._judge(self.run)
        unverified = {n: why for n in names if (why := self._mismatch(n, report.hosts[n]))}
        for name, why in unverified.items():
            problem = Problem("not_run", f"{why}, so {self.direction.driver} has not been verified")
            self.run.save(burn.record_of(name).with_problem(problem))
        report = self._judge(self.run) if unverified else report
        expected_to_pass = [name for name, host in self.hosts.items() if host.passed]
        self._take_report(report)
        has_failure = not all(self.hosts[name].passed for name in expected_to_pass)
        if has_failure or self.hosts[names[0]].canary or not self.agenda.batches:
            self._write_reports()
        return report

    def _judge(self, run: RunFolder) -> Report:
        """Prepare for the page too, so that writing the reports need not read a record again."""
        return judge_and_summarise(run, {}, None, None, for_page=True, cache=self._cache)[0]

    def _write_reports(self) -> None:
        to_come = self._to_come()
        for name, host in self.hosts.items():
            if name in to_come and host.standing == "untouched":
                _save_not_run(self.run, name, host, _IN_A_LATER_BATCH)
            else:
                save_placeholder(self.run, name, host, self.direction)
        write_reports(self.run, {}, cache=self._cache)

    def _mismatch(self, name: str, judged: HostReport) -> str:
        """Find differences from the baseline. Other runs may intend them, and only warn."""
        if any(finding.code == "libraries_changed" for finding in judged.findings):
            return "its CUDA libraries are not those of its baseline"
        if judged.verdict not in GOOD:
            return ""
        # Site policy may accept these two in other runs, but they are what an upgrade must prove.
        if any(finding.code == "no_baseline" for finding in judged.findings):
            return "it could not be fully compared with its baseline"
        if not is_release(judged.driver, self.target(name)):
            return f"it ran driver {judged.driver}"
        lost = _lost_stages(self.folder.baseline.record_of(name), self.run.record_of(name))
        return f"it did not repeat its baseline's {some_of(lost)}" if lost else ""

    def mark_settled(self, names: Sequence[str]) -> None:
        for name in names:
            self.change(name, settled=True)

    def _take_report(self, report: Report) -> None:
        """Check every host that passed again, since with more peers it may fail after all."""
        for name, host in self.hosts.items():
            if host.passed:
                self._take_verdict(name, report.hosts[name])
        self._note_faults(self._faulty_in(report))
        self._halt_if_due()
        self._save_with_summary()

    def _save_with_summary(self) -> None:
        self.save()
        write_atomically(self.folder.path / TEXT_NAME, f"{self.summary()}\n")

    def _faulty_in(self, report: Report) -> list[str]:
        return [name for name in self.hosts if not is_only_slower(report.hosts[name].findings)]

    def _note_faults(self, names: Iterable[str]) -> None:
        """Remember them for good, since the next try replaces a host's record."""
        for name in names:
            self.upgrade.hosts[name] = replace(self.upgrade.hosts[name], had_fault=True)

    def _take_verdict(self, name: str, judged: HostReport) -> None:
        was_compared = judged.baseline and judged.baseline.figures
        is_proved = is_release(judged.driver, self.target(name)) and was_compared
        if judged.verdict not in GOOD:
            if self.hosts[name].settled:
                self.agenda = replace(self.agenda, overturned=(*self.agenda.overturned, name))
            self.change(name, standing="failed", reason=reason_of(judged))
        elif not is_proved:  # another run has been written into the folder
            reason = f"its record is not this {self.direction.noun}'s"
            self.change(name, standing="unfinished", reason=reason)
            self._save_placeholders([name])
        else:
            self.change(name, reason=reason_of(judged), proved=judged.driver, touched=True)

    def pending_node_updates(self) -> dict[str, NodeVerdict]:
        """Return the nodes left to settle: those never upgraded, and those resumed too soon."""
        hosts = {name: self.upgrade.hosts[name] for name in self._spared()}
        hosts |= {name: self.hosts[name] for name in self.agenda.overturned}
        return {
            name: NodeVerdict(
                host.held_by or self.direction.noun,
                "fail" if host.went_wrong else "pass",
                host.reason,
                host.simulated,
                host.scheduler.resume_simulated,
            )
            for name, host in hosts.items()
            if host.scheduler.drain
        }

    def confirmed(self) -> list[str]:
        """Return the play's hosts that passed. An unreachable one may have lost the driver."""
        answered = {*self.agenda.in_play} - {*self.agenda.unreachable}
        return [name for name, host in self.hosts.items() if host.passed and name in answered]

    def summary(self) -> str:
        return summary(self.upgrade, self.folder, self.agenda)

    def save(self) -> None:
        note_changes(self.upgrade)
        _discard_ended_passes(self.folder, self.upgrade, self.direction)
        self.folder.save(self.upgrade)
        write_rollback_json(self.upgrade, self.folder)
        (self._scratch / "agenda.json").write_text(codec.dumps(self.agenda))

    def change(self, name: str, **fields: Any) -> None:
        self.hosts[name] = replace(self.hosts[name], **fields)

    def _to_come(self) -> set[str]:
        return {name for batch in self.agenda.batches for name in batch}

    def _halt_if_due(self) -> None:
        to_come = self._to_come()
        if to_come and (halted := why_halt(self.agenda, self.hosts, to_come)):
            self.agenda = replace(self.agenda, batches=(), halted=halted)

    def _save_placeholders(self, names: Sequence[str]) -> None:
        for name in names:
            save_placeholder(self.run, name, self.hosts[name], self.direction)

    def _settings_path(self, name: str) -> Path:
        return self._scratch / "settings" / hashed(name)

    def _save_settings(self, name: str, settings: Settings) -> None:
        self._settings_path(name).write_text(codec.dumps(settings.without_secrets()))


def _discard_ended_passes(folder: UpgradeFolder, upgrade: Upgrade, direction: Direction) -> None:
    """Before `upgrade` is saved, remove the files that show a pass which it takes back.

    Ctrl-C may come before they are written again. An upgrade never writes a rollback's reports.
    """
    if not (saved := folder.load()):
        return
    runs = [(folder.run, saved.hosts, upgrade.hosts)]
    if direction == ROLLBACK:
        runs.append((folder.rollback, saved.rollback_hosts, upgrade.rollback_hosts))
    for run, before, now in runs:
        if any(before[name].passed and not now[name].passed for name in before.keys() & now):
            run.discard_reports()
            (folder.path / TEXT_NAME).unlink(missing_ok=True)


def save_placeholder(run: RunFolder, name: str, host: UpgradeHost, direction: Direction) -> None:
    """If a host has no burn on the driver that it is to run, save a record that says why."""
    if host.standing in ("untouched", "unfinished"):
        what = f"not {direction.done}" if host.standing == "untouched" else host.standing
        _save_not_run(run, name, host, f"{what}: {host.reason}")


def _save_not_run(run: RunFolder, name: str, host: UpgradeHost, why: str) -> None:
    record = Record(name, "finished", host.simulated, None, None, (), (Problem("not_run", why),))
    if run.record_of(name) != record:
        run.save(record)


def reason_of(judged: HostReport) -> str:
    """Return the verdict and its worst finding. The report has the others."""
    lines = list(reasons([finding for finding in judged.findings if finding.severity != "info"]))
    more = f" (and {counted(len(lines) - 1, 'more finding')})" if len(lines) > 1 else ""
    return "; ".join([judged.verdict, *lines[:1]]) + more


def _lost_stages(before: Record, after: Record) -> list[str]:
    """Return the stages in which a GPU lacks a figure that it had with the same settings."""

    def figures(record: Record) -> set[tuple[str, str, str, str | None]]:
        return {
            (gpu.identity.uuid, key.stage, key.settings, name)
            for gpu in record.gpus
            for key, work in works_of(record, gpu).items()
            for name, _ in work.figures
        }

    present = {gpu.identity.uuid for gpu in after.gpus}
    lost = figures(before) - figures(after)
    return sorted({stage for uuid, stage, *_ in lost if uuid in present})


def _for_upgrade_burns(settings: Settings, folder: UpgradeFolder) -> Settings:
    plan = replace(settings.plan, expected=replace(settings.plan.expected, driver=None))
    where = str(folder.burns)
    return replace(
        settings, plan=plan, report_dir=where, report_fleet=NO_RUN, report_baseline=NO_RUN
    )


def _expecting_driver(settings: Settings, version: str) -> Settings:
    """Make the plan expect this driver, so that a burn on any other cannot pass."""
    plan, simulation = settings.plan, settings.plan.simulation
    plan = replace(
        plan,
        expected=replace(plan.expected, driver=version),
        simulation=replace(simulation, driver=version) if simulation else None,
    )
    return replace(settings, plan=plan)
