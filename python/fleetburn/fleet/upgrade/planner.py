"""Finds an upgrade's folder, and decides what each host of the play needs. It writes nothing."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from ...errors import UsageError
from ...model.matching import is_release
from ...model.plan import Plan
from ...parsing.values import suggestion
from ..jobs.answers import FirstContact
from ..runtime import payload
from ..settings import NO_RUN, Settings, merge_saved
from .settings import Rollout
from .state import STATE_NAME, BaselineRuntime, Upgrade, UpgradeFolder, UpgradeHost

WAITING = "its turn has not come"
_NO_BASELINE = "it has no baseline yet"
_RUNS = Path("fleetburn-runs")
_ELSEWHERE = "To begin another upgrade, move that folder aside or give another burnin_report_dir"


@dataclass(frozen=True)
class UpgradeCandidate:
    settings: Settings
    contact: FirstContact
    options: tuple[str, ...] = ()  # the -e options that set the burn's variables
    rollback_variables: dict[str, str] = field(default_factory=dict)


Candidates = Mapping[str, UpgradeCandidate]


class UpgradePlanner:
    def __init__(
        self, rollout: Rollout, candidates: Candidates, inventory: Collection[str]
    ) -> None:
        self.rollout, self.in_play = rollout, tuple(candidates)
        self._version = rollout.version
        first = next(iter(candidates.values())).settings
        _refuse_other_runs(first)
        self.folder = UpgradeFolder(_path(rollout.version, candidates))
        self.folder.refuse_if_in_use()
        saved = self.folder.load() or Upgrade(rollout.version, first.limits, {})
        if saved.version != rollout.version:
            raise self._refusal(f"it is the upgrade to {saved.version}, not to {rollout.version}")
        _refuse_unknown_canaries(rollout, {*candidates, *saved.hosts})
        self._limits = merge_saved(replace(first, limits=saved.limits), first).limits
        self._failed_before = list(self._failures_in_other_upgrades())
        self.unreachable = tuple(n for n, each in candidates.items() if not each.contact.answer)

        self.settings: dict[str, Settings] = {}  # only of the hosts that will burn
        self.without_baseline: list[str] = []
        self.overruled: list[str] = []  # hosts whose variables differ from their baseline's plan
        hosts = {n: h for n, h in saved.hosts.items() if h.touched or n in inventory}
        for name, candidate in candidates.items():
            hosts[name] = self._plan_host(name, candidate, hosts.get(name))
        self.upgrade = Upgrade(rollout.version, self._limits, hosts)

    def _plan_host(
        self, name: str, candidate: UpgradeCandidate, known: UpgradeHost | None
    ) -> UpgradeHost:
        given, answer = candidate.settings, candidate.contact.answer
        simulation = given.plan.simulation
        host = known or UpgradeHost(simulated=bool(simulation))
        if host.previous and host.simulated != bool(simulation):
            raise self._refusal(f"{name} was {'simulated' if host.simulated else 'real'} in it")
        host = replace(host, slurm=merge_saved(replace(given, slurm=host.slurm), given).slurm)
        if answer is None:
            detail = candidate.contact.problem.detail if candidate.contact.problem else ""
            reason = f"it gave no usable answer: {detail}"
            return replace(host, reason=reason) if host.standing == "untouched" else host
        if host.previous and host.machine != answer.machine:
            raise self._refusal(f"its {name} was another machine, by /etc/machine-id", name)

        loaded = answer.driver
        if simulation:
            loaded = self._version if host.touched else simulation.driver
        is_new = is_release(loaded, self._version)
        if host.standing == "upgraded" and not is_release(loaded, host.proved or ""):
            if loaded and loaded != host.previous and not is_new:
                raise self._refusal(f"{name} finished it, and now has the driver {loaded}", name)
            host = replace(host, standing="unfinished", reason="it lost the driver that passed")
        if host.done:
            return host

        baseline = self.folder.baseline_of(name) if host.previous else None
        still_holds = is_new or (loaded == host.previous and host.settled)
        if baseline and baseline.plan and (host.touched or still_holds):
            self.settings[name] = self._like_baseline(name, host, given, baseline.plan)
            if is_new:  # the baseline's pass, on another driver, must not resume its node
                host = replace(host, held_by=None)
            return replace(host, reason=WAITING) if host.standing == "untouched" else host
        if host.touched:
            raise UsageError(
                f"the baseline of {name} in {self.folder.baseline.records} is missing or damaged, "
                "and its driver may have changed since. Restore that record, or leave the host "
                "out with --limit"
            )
        return self._plan_baseline(name, candidate, host, loaded)

    def _plan_baseline(
        self, name: str, candidate: UpgradeCandidate, known: UpgradeHost, loaded: str
    ) -> UpgradeHost:
        given, answer = candidate.settings, candidate.contact.answer
        assert answer
        host = UpgradeHost(simulated=bool(given.plan.simulation), slurm=known.slurm)
        if is_release(loaded, self._version):
            return replace(host, reason=already_new(loaded))
        if failed := [v for n, v in self._failed_before if n == name and is_release(loaded, v)]:
            reason = f"it did not pass its upgrade to {failed[0]}, and must be rolled back first"
            return replace(host, reason=reason)
        self.settings[name] = replace(given, limits=self._limits, slurm=host.slurm)
        self.without_baseline.append(name)
        return replace(
            host,
            reason=_NO_BASELINE,
            machine=answer.machine,
            previous_from=candidate.rollback_variables,
            runtime=_runtime(given),
            options=candidate.options,
        )

    def _like_baseline(self, name: str, host: UpgradeHost, given: Settings, plan: Plan) -> Settings:
        """Keep the baseline's stages and libraries. Expectations and simulation may change."""
        kept = replace(
            given,
            plan=replace(given.plan, profile=plan.profile, stages=plan.stages, gpus=plan.gpus),
            runtime=replace(given.runtime, cuda=host.runtime.cuda, python=host.runtime.python),
        )
        if _runtime(kept) != host.runtime:
            raise UsageError(
                f"the baseline of {name} ran with other CUDA libraries than this version of "
                "fleetburn installs; finish the upgrade with the version that began it"
            )
        if kept != given:
            self.overruled.append(name)
        return replace(kept, limits=self._limits, slurm=host.slurm)

    def _failures_in_other_upgrades(self) -> Iterator[tuple[str, str]]:
        """Yield hosts and drivers that failed. As a baseline, those would hide a regression."""
        for parent in {self.folder.path.parent, _RUNS.absolute()}:
            for path in parent.glob(f"*/{STATE_NAME}"):
                with contextlib.suppress(UsageError, OSError):  # a damaged one is only skipped
                    other = UpgradeFolder(path.parent).load()
                    for name, host in other.hosts.items() if other else ():
                        if other and host.touched and host.went_wrong and not host.simulated:
                            yield name, other.version

    def _refusal(self, why: str, host: str = "") -> UsageError:
        without = f". To continue without {host}, leave it out with --limit" if host else ""
        return UsageError(f"cannot resume {self.folder.path}: {why}. {_ELSEWHERE}{without}")


def already_new(driver: str | None) -> str:
    return f"it already runs {driver}, and there is no baseline of an earlier driver to compare"


def _path(version: str, candidates: Candidates) -> Path:
    """Name the folder after the version, so that only the same upgrade finds it again."""
    settings = [candidate.settings for candidate in candidates.values()]
    if given := settings[0].report_dir:
        return Path(given).expanduser().absolute()
    suffix = "-simulated" if all(each.plan.simulation for each in settings) else ""
    return (_RUNS / f"upgrade-{version}{suffix}").absolute()


def _runtime(settings: Settings) -> BaselineRuntime:
    cuda, python = settings.runtime.cuda, settings.runtime.python
    if python or settings.plan.simulation:
        return BaselineRuntime(cuda, python)
    return BaselineRuntime(cuda, python, tuple(payload.requirements(f"cuda{cuda}")))


def _refuse_other_runs(settings: Settings) -> None:
    for what, given in (("baseline", settings.report_baseline), ("fleet", settings.report_fleet)):
        if given and given != NO_RUN:
            raise UsageError(
                f"an upgrade has its own {what}, and cannot use {given}; "
                f"add -e burnin_report_{what}=false"
            )


def _refuse_unknown_canaries(rollout: Rollout, hosts: set[str]) -> None:
    for name in rollout.canaries.names:
        if name not in hosts:
            hint = suggestion(name, sorted(hosts)) if len(hosts) <= 20 else "name hosts, not groups"
            raise UsageError(f"driver_upgrade_canaries: {name} is not a host of this play; {hint}")
