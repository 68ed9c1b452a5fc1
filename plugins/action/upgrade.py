"""The steps of the playbook driver_upgrade. Most run once for all hosts."""

import os
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from ansible import context
from ansible.utils.display import Display

from ...python.fleetburn.errors import UsageError
from ...python.fleetburn.fleet.driver import files as driver_files
from ...python.fleetburn.fleet.driver import host as driver_host
from ...python.fleetburn.fleet.driver.settings import read_driver_settings
from ...python.fleetburn.fleet.jobs.answers import Look
from ...python.fleetburn.fleet.jobs.progress_text import named_hosts, some_of
from ...python.fleetburn.fleet.jobs.state import JobState
from ...python.fleetburn.fleet.settings import Settings
from ...python.fleetburn.fleet.upgrade.commands import Call, call_of, driver_from
from ...python.fleetburn.fleet.upgrade.intake import Candidate, Intake
from ...python.fleetburn.fleet.upgrade.progress import Progress, reason_of, scratch
from ...python.fleetburn.fleet.upgrade.settings import Rollout, read_rollout
from ...python.fleetburn.fleet.upgrade.text import totals
from ...python.fleetburn.model.report import Report
from ...python.fleetburn.report.judging import judge_run
from ...python.fleetburn.report.wording import counted, reasons
from ...python.fleetburn.store import codec
from ...python.fleetburn.store.run_folder import BUNDLES_NAME, HTML_NAME, RunFolder
from ..plugin_utils.base import (
    LOOKED,
    PLANNED,
    TAKEN_OVER,
    HostAction,
    Result,
    hashed,
    problem_of,
    say,
)

# Where the role registers the steps that run for each host.
_READ = "__driver_upgrade_read"
_INSPECTED = "__driver_upgrade_inspected"
_CHECKED = "__driver_upgrade_checked"
_INSPECT_S = 600
_LINES_SHOWN = 10


class ActionModule(HostAction):
    ARGUMENTS: ClassVar = {"step": {}, "failure": {"type": "dict"}}

    def act(self, args: Mapping[str, Any]) -> Result:
        self._args = args
        steps = {
            "read": self._read,
            "review": self._review,
            "inspect": self._inspect,
            "refused": self._refused,
            "begin": self._begin,
            "judge_baseline": self._judge_baseline,
            "close_baseline": self._close_baseline,
            "open_batch": self._open_batch,
            "touch": self._touch,
            "judge_batch": self._judge_batch,
            "close_batch": self._close_batch,
            "owed": self._owed,
            "end": self._end,
        }
        return steps[args["step"]]()

    @property
    def _batch(self) -> list[str]:
        return list(map(str, self.variables["ansible_play_batch"]))

    @property
    def _jobs(self) -> list[JobState]:
        """Or a record in the burn's folder might be another playbook's."""
        if len(jobs := self.jobs.of(self._batch)) < len(self._batch):
            raise UsageError(TAKEN_OVER)
        return jobs

    @property
    def _call(self) -> Call:
        return call_of(os.environ.get("FLEETBURN_SCRIPT", ""), context.CLIARGS)

    def _read(self) -> Result:
        try:
            rollout = read_rollout(self.variables, self._templar.template)
        except UsageError as error:
            return {"refusal": str(error)}
        return {"rollout": codec.dumps(rollout), "has_profile": self.has_profile}

    def _rollout(self) -> Rollout:
        hosts = {}
        for host, read in self.of_every_host(_READ).items():
            if "refusal" in read:
                raise UsageError(read["refusal"])
            hosts[str(read["rollout"])] = host
        if len(hosts) > 1:
            first, second, *_ = hosts.values()
            raise UsageError(
                f"{first} and {second} differ in nvidia_driver_version or a driver_upgrade_* "
                "variable; set them for all hosts, or upgrade each group on its own with --limit"
            )
        return codec.loads(Rollout, next(iter(hosts)))

    def _intake(self) -> Intake:
        rollout, variables = self._rollout(), self._call.variables
        plans, looks, reads = map(self.of_every_host, (PLANNED, LOOKED, _READ))
        inspected = self.of_every_host(_INSPECTED)
        candidates = {
            host: Candidate(
                codec.loads(Settings, plan["settings"]),
                codec.loads(Look, looks[host]["look"]),
                variables + ("-e", "burnin_profile=upgrade") * (not reads[host]["has_profile"]),
                dict(inspected.get(host, {}).get("driver_from", {})),
            )
            for host, plan in plans.items()
        }
        return Intake(rollout, candidates, set(map(str, self.variables["groups"]["all"])))

    def _review(self) -> Result:
        intake = self._intake()
        real = {host for host, each in intake.settings.items() if not each.plan.simulation}
        return {
            "to_check": list(intake.settings),
            "to_inspect": [host for host in intake.without_baseline if host in real],
            "reboot": self._rollout().reboot,
        }

    def _inspect(self) -> Result:
        found = self.call("driver", _INSPECT_S, question="facts", paths=driver_files.PATHS)
        if found.get("failed"):
            return {"failed": True, "msg": problem_of(found).detail}
        machine = codec.loads(driver_host.Host, str(found.get("answer")))
        new = read_driver_settings(self.variables, self._templar.template)
        return {"driver_from": driver_from(machine, new)}

    def _refused(self) -> Result:
        return {"refusal": problem_of(self._args["failure"]).detail}

    def _begin(self) -> Result:
        checked = self.of_every_host(_CHECKED).items()
        if refused := {host: each["refusal"] for host, each in checked if "refusal" in each}:
            say(*(f"{host}: {why}" for host, why in list(refused.items())[:_LINES_SHOWN]))
            raise UsageError(
                f"the new driver is refused on {named_hosts(list(refused))}. No host was changed. "
                "Remove the cause, or leave those hosts out with --limit"
            )
        intake, check_mode = self._intake(), bool(self._task.check_mode)
        progress = Progress.begin(scratch(), intake, self._call, check_mode)
        say(f"This upgrade's folder is {intake.folder.path}")
        if intake.kept:
            say(f"Keeping the baseline's plan and runtime on {named_hosts(intake.kept)}")
        if intake.without_baseline:
            verb = "Would take" if check_mode else "Taking"
            say(f"{verb} a baseline of {named_hosts(intake.without_baseline)}")
            progress.save()
        else:
            self._schedule(progress)
        return {"settings_dir": str(scratch() / "settings")}

    def _judge_baseline(self) -> Result:
        progress, burn = Progress(scratch()), self.jobs.folder
        if not self._task.check_mode:
            report = progress.take_baselines(burn, {job.host: job.run_id for job in self._jobs})
            say(f"The baseline's report: {progress.folder.baseline.path / HTML_NAME}")
            return self._results(report, [n for n in self._batch if not progress.hosts[n].held_by])
        report = judge_run(burn)
        for name in self._batch:
            findings = self.beyond_check_mode(report.hosts[name].findings)
            if findings:
                progress.change(name, reason="; ".join(reasons(findings)))
            else:
                progress.change(name, previous="its driver")
        progress.save()
        return self._results(report, ())

    def _close_baseline(self) -> Result:
        progress = Progress(scratch())
        self._keep_bundles(progress.folder.baseline)
        progress.settle(self._batch)
        self._schedule(progress)
        return {}

    def _schedule(self, progress: Progress) -> None:
        progress.schedule()
        hosts, agenda = progress.hosts, progress.agenda
        ready = {name for name in agenda.to_burn if hosts[name].previous}
        left = [name for name in agenda.in_play if name not in ready and not hosts[name].done]
        if left:
            say(f"Not upgrading {named_hosts(left)}")
            say(*(f"  {name}: {hosts[name].reason}" for name in left[:_LINES_SHOWN]))
        if self._task.check_mode:
            progress.save()
        else:
            progress.report()

    def _open_batch(self) -> Result:
        progress = Progress(scratch())
        progress.open_batch(self._batch)
        what = "the canaries" if progress.hosts[self._batch[0]].canary else "a batch"
        after = sum(map(len, progress.agenda.batches[1:]))
        say(f"Upgrading {what}, {named_hosts(self._batch)}; {after} more to come")
        return {}

    def _touch(self) -> Result:
        hosts = [job.host for job in self._jobs if job.status == "waiting"]
        Progress(scratch()).touch(hosts)
        return {"hosts": hosts}

    def _judge_batch(self) -> Result:
        report = Progress(scratch()).take_burns(self.jobs.folder, [job.host for job in self._jobs])
        return self._results(report, self._batch)

    def _close_batch(self) -> Result:
        progress = Progress(scratch())
        self._keep_bundles(progress.folder.run)
        progress.settle(self._batch)
        progress.save()
        hosts = progress.hosts
        failed = [name for name in self._batch if hosts[name].went_wrong][:_LINES_SHOWN]
        say(*(f"{name}: {hosts[name].reason}"[:400] for name in failed), totals(progress.upgrade))
        return {"halted": bool(progress.agenda.halted)}

    def _owed(self) -> Result:
        if not (owed := Progress(scratch()).owed_to_slurm()):
            return {}
        (path := scratch() / "owed.json").write_text(codec.dumps(owed))
        return {"host": owed[0].slurm.host, "file": str(path)}

    def _end(self) -> Result:
        progress = Progress(scratch())
        hosts, agenda = progress.hosts, progress.agenda
        to_come = {name for batch in agenda.batches for name in batch}
        good = progress.confirmed()
        if not self._task.check_mode:
            Display().display(f"\n{progress.summary()}")
            return {"good": good}
        for batch in agenda.batches[:_LINES_SHOWN]:
            what = "the canaries" if hosts[batch[0]].canary else "a batch"
            say(f"Would upgrade {what} to {agenda.rollout.version}: {some_of(batch)}")
        if more := len(agenda.batches[_LINES_SHOWN:]):
            say(f"and so on, {counted(more, 'more time')}")
        if to_come & {*agenda.without_baseline} and not agenda.rollout.canaries.names:
            say("The canaries may be others: only the baseline tells the kinds of host apart")
        if agenda.halted:
            say(f"Would halt at once: {agenda.halted}")
        ready = f"{len(to_come)} of {len(agenda.in_play)} hosts are ready"
        say(f"Check mode: {ready}, and {len(good)} are upgraded. Nothing was changed.")
        return {"good": [*good, *to_come]}

    def _results(self, report: Report, hosts: Sequence[str]) -> Result:
        """For Slurm and the bundles, in the files that fleetburn.gpu.report would leave them."""
        results = Path(self.this_run["scratch"], "results")
        results.mkdir()
        for name in hosts:
            judged = report.hosts[name]
            result = {**vars(judged), "reason": reason_of(judged)}
            (results / hashed(name)).write_text(codec.dumps({"result": result}))
        failed = [name for name in hosts if report.hosts[name].verdict == "fail"]
        return {"results_dir": str(results), "failed_hosts": failed}

    def _keep_bundles(self, run: RunFolder) -> None:
        for name in self._batch:
            run.bundle_path(name).unlink(missing_ok=True)  # of an earlier try
            if (packed := self.jobs.folder.bundle_path(name)).exists():
                (run.path / BUNDLES_NAME).mkdir(exist_ok=True)
                shutil.move(packed, run.bundle_path(name))
