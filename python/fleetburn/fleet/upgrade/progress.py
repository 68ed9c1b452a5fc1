"""One playbook's way through an upgrade. Each step is a process of its own, so files carry it."""

import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ansible import constants

from .....plugins.plugin_utils.base import hashed
from ...errors import UsageError
from ...model.driver_versions import is_release
from ...model.record import Problem, Record
from ...model.report import HostReport, Report
from ...report.wording import counted, reasons
from ...report.write import write_reports
from ...store import codec
from ...store.run_folder import RunFolder
from ...system.files import write_atomically
from ...verdict.baseline.works import works_of
from ..jobs.progress_text import some_of
from ..jobs.retest import NO_RUN
from ..schedulers.slurm.settle import Outcome, Owed
from ..settings import Settings
from .commands import Call
from .intake import WAITING, Intake, already_new
from .order import Batch, batches_of, choose_canaries, why_halt
from .settings import Rollout
from .state import TEXT_NAME, UpgradeFolder
from .text import summary

_GOOD = ("pass", "warn")
_UNDER_WAY = "its upgrade has begun, and it has no verdict yet"
_VERSION = re.compile(r"[0-9A-Za-z.-]{1,64}")  # it goes into a command


@dataclass(frozen=True)
class Agenda:
    folder: str
    rollout: Rollout
    call: Call
    in_play: tuple[str, ...]
    to_burn: tuple[str, ...]
    without_baseline: tuple[str, ...]
    batches: tuple[Batch, ...] = ()  # that are still to come
    halted: str = ""
    overturned: tuple[str, ...] = ()  # they passed in their batch, and failed among more peers
    silent: tuple[str, ...] = ()  # they did not answer when this playbook began


def scratch() -> Path:
    """Ansible deletes it with the playbook's end."""
    return Path(constants.DEFAULT_LOCAL_TMP, "upgrade")


def read_agenda(folder: Path) -> Agenda | None:
    path = folder / "agenda.json"
    return codec.loads(Agenda, path.read_bytes()) if path.exists() else None


class Progress:
    def __init__(self, scratch: Path) -> None:
        self._scratch = scratch
        agenda = read_agenda(scratch)
        if not (agenda and (upgrade := UpgradeFolder(Path(agenda.folder)).load())):
            raise UsageError("the upgrade's folder is gone")
        self.agenda, self.upgrade, self.hosts = agenda, upgrade, upgrade.hosts
        self.folder = UpgradeFolder(Path(agenda.folder))

    @classmethod
    def begin(cls, scratch: Path, intake: Intake, call: Call, check_mode: bool) -> "Progress":
        """In check mode it works on a copy of the state."""
        shutil.rmtree(scratch, ignore_errors=True)
        (scratch / "settings").mkdir(parents=True)
        folder = UpgradeFolder(scratch / "copy") if check_mode else intake.folder
        folder.claim(scratch)
        folder.save(intake.upgrade, new_baselines=bool(folder.baseline.hosts()))
        hosts = intake.in_play, tuple(intake.settings), tuple(intake.without_baseline)
        agenda = Agenda(str(folder.path), intake.rollout, call, *hosts, silent=intake.silent)
        (scratch / "agenda.json").write_text(codec.dumps(agenda))
        progress = cls(scratch)
        for name, settings in intake.settings.items():
            progress._pin(name, _for_a_burn(settings, intake.folder))
        progress._note(list(progress.hosts))
        return progress

    def take_baselines(self, burn: RunFolder, run_ids: Mapping[str, str]) -> Report:
        """They are judged among all the baselines, which a host that came late gets as peers."""
        baseline, names = self.folder.baseline, list(run_ids)
        baseline.records.mkdir(parents=True, exist_ok=True)
        for name in names:
            baseline.save(burn.record_of(name))
        hosts = list(dict.fromkeys([*baseline.hosts(), *names]))
        baseline.rejoin(hosts, self.upgrade.limits, None)
        report = write_reports(baseline, {})
        for name in names:
            self._take_baseline(name, baseline.record_of(name), report.hosts[name])
            if self.hosts[name].previous and self.hosts[name].slurm.drain:
                self.change(name, held_by=run_ids[name])
        self._note(names)
        self.folder.save(self.upgrade, new_baselines=True)
        return report

    def _take_baseline(self, name: str, record: Record, judged: HostReport) -> None:
        driver = judged.driver or ""
        if judged.verdict not in _GOOD:
            self.change(name, reason=f"its baseline: {reason_of(judged)}")
        elif any(gpu.visits for gpu in record.gpus):  # only a warning, but it hides a regression
            self.change(name, reason="its baseline may be too slow: another process used a GPU")
        elif not _VERSION.fullmatch(driver):
            self.change(name, reason="its baseline names no driver to go back to")
        elif is_release(driver, self.upgrade.version):
            self.change(name, reason=already_new(driver))
        else:
            kind = ", ".join([str(record.server[1]), *sorted({gpu.name for gpu in judged.gpus})])
            self.change(name, previous=driver, kind=kind, reason=WAITING, settled=False)

    def schedule(self) -> None:
        agenda = self.agenda
        ready = [name for name in agenda.to_burn if self.hosts[name].previous]
        canaries = {*choose_canaries(agenda.rollout.canaries, self.hosts, ready)}
        for name in self.hosts:
            self.change(name, canary=name in canaries)
        batches = batches_of(agenda.rollout, self.hosts, ready, len(agenda.in_play))
        self.agenda = replace(agenda, batches=tuple(batches))
        self._halt_if_due()

    def open_batch(self, names: Sequence[str]) -> None:
        if not self.agenda.batches or {*names} != {*self.agenda.batches[0]}:
            raise UsageError("Ansible's batch is not the one that was planned; run this again")
        for name in names:
            settings = codec.loads(Settings, self._pinned(name).read_bytes())
            self._pin(name, _on_the_driver(settings, self.upgrade.version))

    def touch(self, names: Sequence[str]) -> None:
        for name in names:
            self.change(name, standing="unfinished", reason=_UNDER_WAY, touched=True)
        self._note(names)
        self.report()

    def take_burns(self, burn: RunFolder, names: Sequence[str]) -> Report:
        for name in names:
            self.folder.run.save(burn.record_of(name))
            # Unless the report objects.
            self.change(name, standing="upgraded", settled=False, held_by=None)
        self.agenda = replace(self.agenda, batches=self.agenda.batches[1:])
        report = write_reports(self.folder.run, {})
        doubts = {name: why for name in names if (why := self._doubt(name, report.hosts[name]))}
        for name, why in doubts.items():
            problem = Problem("not_run", f"{why}, so the driver is not proved")
            self.folder.run.save(burn.record_of(name).with_problem(problem))
        return self._take_report(write_reports(self.folder.run, {}) if doubts else report)

    def _doubt(self, name: str, judged: HostReport) -> str:
        """These only warn in other runs, which may be meant to differ from their baseline."""
        if any(finding.code == "libraries_changed" for finding in judged.findings):
            return "its CUDA libraries are not those of its baseline"
        if judged.verdict not in _GOOD:
            return ""
        lost = _lost_stages(self.folder.baseline.record_of(name), self.folder.run.record_of(name))
        return f"it did not repeat its baseline's {some_of(lost)}" if lost else ""

    def settle(self, names: Sequence[str]) -> None:
        for name in names:
            self.change(name, settled=True)

    def report(self) -> Report:
        return self._take_report(write_reports(self.folder.run, {}))

    def _take_report(self, report: Report) -> Report:
        """With more peers, a host that passed in its own batch may fail after all."""
        for name, host in self.hosts.items():
            if host.standing == "upgraded":
                self._take_verdict(name, report.hosts[name])
        self._halt_if_due()
        self.save()
        write_atomically(self.folder.path / TEXT_NAME, f"{self.summary()}\n")
        return report

    def _take_verdict(self, name: str, judged: HostReport) -> None:
        was_compared = judged.baseline and judged.baseline.figures
        is_proved = is_release(judged.driver, self.upgrade.version) and was_compared
        if judged.verdict not in _GOOD:
            if self.hosts[name].settled:
                self.agenda = replace(self.agenda, overturned=(*self.agenda.overturned, name))
            self.change(name, standing="failed", reason=reason_of(judged))
        elif not is_proved:  # another run has been written into the folder
            self.change(name, standing="unfinished", reason="its record is not this upgrade's")
            self._note([name])
        else:
            self.change(name, reason=reason_of(judged), proved=judged.driver, touched=True)

    def owed_to_slurm(self) -> list[Owed]:
        """At the end: the nodes whose turn never came, and those that were resumed too soon."""
        hosts, agenda = self.hosts, self.agenda
        spared = [n for n in agenda.to_burn if hosts[n].held_by and not hosts[n].touched]
        owed = []
        for name in (*spared, *agenda.overturned):
            host = hosts[name]
            verdict = "fail" if host.went_wrong else "pass"
            result = {"verdict": verdict, "simulated": host.simulated, "reason": host.reason}
            outcome = Outcome.of(host.held_by or "upgrade", result, host.slurm.resume_simulated)
            owed.append(Owed(name, host.slurm, outcome))
        return [each for each in owed if each.slurm.drain]

    def confirmed(self) -> list[str]:
        """The play's hosts that have passed. A silent one may have lost the driver since."""
        heard = {*self.agenda.in_play} - {*self.agenda.silent}
        return [n for n, host in self.hosts.items() if host.standing == "upgraded" and n in heard]

    def summary(self) -> str:
        agenda = self.agenda
        return summary(self.upgrade, self.folder, agenda.call, agenda.halted, agenda.silent)

    def save(self) -> None:
        self.folder.save(self.upgrade)
        (self._scratch / "agenda.json").write_text(codec.dumps(self.agenda))

    def change(self, name: str, **fields: Any) -> None:
        self.hosts[name] = replace(self.hosts[name], **fields)

    def _halt_if_due(self) -> None:
        to_come = {name for batch in self.agenda.batches for name in batch}
        if to_come and (halted := why_halt(self.agenda.rollout, self.hosts, to_come)):
            self.agenda = replace(self.agenda, batches=(), halted=halted)

    def _note(self, names: Sequence[str]) -> None:
        for name in names:
            if self.hosts[name].standing in ("untouched", "unfinished"):
                self.folder.note(name, self.hosts[name])

    def _pinned(self, name: str) -> Path:
        return self._scratch / "settings" / hashed(name)

    def _pin(self, name: str, settings: Settings) -> None:
        self._pinned(name).write_text(codec.dumps(settings))


def reason_of(judged: HostReport) -> str:
    """The verdict and its worst finding. The report has the others."""
    said = list(reasons([finding for finding in judged.findings if finding.severity != "info"]))
    more = f" (and {counted(len(said) - 1, 'more finding')})" * (len(said) > 1)
    return "; ".join([judged.verdict, *said[:1]]) + more


def _lost_stages(before: Record, after: Record) -> list[str]:
    """Those with a figure that a GPU had, and no longer has with the same settings."""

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


def _for_a_burn(settings: Settings, folder: UpgradeFolder) -> Settings:
    plan = replace(settings.plan, expected=replace(settings.plan.expected, driver=None))
    where = str(folder.burns)
    return replace(
        settings, plan=plan, report_dir=where, report_fleet=NO_RUN, report_baseline=NO_RUN
    )


def _on_the_driver(settings: Settings, version: str) -> Settings:
    """The rules give no pass with another driver than the one that the plan expects."""
    plan, simulation = settings.plan, settings.plan.simulation
    plan = replace(
        plan,
        expected=replace(plan.expected, driver=version),
        simulation=replace(simulation, driver=version) if simulation else None,
    )
    return replace(settings, plan=plan)
