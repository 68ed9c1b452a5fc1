"""Makes the decisions of the role `nvidia_driver`, from what the `driver` module tells it."""

from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, TypeVar

from ...python.fleetburn.errors import FleetburnError, FormatError, UsageError
from ...python.fleetburn.fleet.driver import files as driver_files
from ...python.fleetburn.fleet.driver import settling as after
from ...python.fleetburn.fleet.driver.files import Sources
from ...python.fleetburn.fleet.driver.host import Host, Offers, Proof, Rehearsal
from ...python.fleetburn.fleet.driver.plan import Command, DriverPlan, make_plan
from ...python.fleetburn.fleet.driver.settings import read_driver_settings
from ...python.fleetburn.parsing import values
from ...python.fleetburn.report.wording import counted, printable
from ...python.fleetburn.store import codec
from ...python.fleetburn.system.files import read_fact
from ..plugin_utils.base import HostAction, Result, problem_of, say

T = TypeVar("T")

PLANNED = "__nvidia_driver"  # where the role registers the step `plan`
_DEADLINE_S = 1800  # a whole fleet may be reading one mirror
_MAX_ANSWER_CHARACTERS = 16 * 2**20
_MAX_MESSAGE = 1000
_OWN_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class Unanswered(FleetburnError):
    def __init__(self, result: Result) -> None:
        super().__init__(problem_of(result).detail)
        self.unreachable = result.get("problem") == "unreachable"


class ActionModule(HostAction):
    def act(self, args: Mapping[str, Any]) -> Result:
        steps = {
            "check": self._plan,
            "plan": self._plan,
            "settle": self._settle,
            "decide": self._decide,
            "conclude": self._conclude,
        }
        try:
            return steps[args["step"]](args)
        except Unanswered as error:
            return _failed(str(error), "unreachable" if error.unreachable else "driver")
        except FleetburnError as error:
            return _failed(str(error))

    def offers(self, sources: Sources, pattern: str) -> Offers:
        return self._try(Offers, "offers", sources, files=sources.files, pattern=pattern)

    def rehearse(self, sources: Sources, files: Mapping[str, str], command: Command) -> Rehearsal:
        return self._try(Rehearsal, "rehearsal", sources, files=files, command=list(command))

    def _plan(self, args: Mapping[str, Any]) -> Result:
        settings = read_driver_settings(self.variables, self._templar.template)
        if not values.is_unset(self._templar.template(self.variables.get("burnin_simulate"))):
            return {"real": False, "result": asdict(after.DriverResult(simulated=True))}
        host = self._facts()
        if args["step"] == "check":  # which may come long before the host is drained
            host = replace(host, users=())
        own = self._connection.transport == "local" or host.boot_id == read_fact(_OWN_BOOT_ID)
        try:
            plan = make_plan(settings, host, self, is_controller=own)
        except UsageError as error:
            raise UsageError(f"{error}. Nothing was changed") from None
        self.warn(*(printable(f"{self.host}: {warning}") for warning in plan.warnings))
        reboot, changes = after.reboot_ahead(plan, host), after.has_work(plan, host)
        if self._task.check_mode:
            say(f"{self.host}: {_forecast(plan, host, reboot)}")
        return {
            "changed": changes and self._task.check_mode,
            "real": True,
            "plan": asdict(plan),
            "has_work": changes,
            "result": asdict(replace(after.result_of(plan, host), reboot_needed=bool(reboot))),
        }

    def _settle(self, args: Mapping[str, Any]) -> Result:
        return asdict(after.settling(self._planned(), self._facts(), bool(args["failure"])))

    def _decide(self, args: Mapping[str, Any]) -> Result:
        plan, host = self._planned(), self._facts()
        due = not args["failure"] and after.reason_to_reboot(plan, host)
        return {"reboot": bool(due and not after.bar_to_reboot(plan, host))}

    def _conclude(self, args: Mapping[str, Any]) -> Result:
        plan, host, proved = self._planned(), self._facts(), 0
        complaint = after.complaint(plan, host, _words(args["failure"]), _words(args["loading"]))
        if not (complaint or plan.choice.image):
            proof = self._ask(Proof, "proof")
            complaint, proved = after.complaint_of_proof(proof, plan, host), len(proof.right)
        result = after.result_of(plan, host, self.variables[PLANNED]["has_work"], proved)
        if not complaint:
            say(f"{self.host}: driver {plan.selection.module} {_success(plan, result)}")
        verdict = _failed(complaint) if complaint else {}
        return {**verdict, "result": asdict(result)}

    def _planned(self) -> DriverPlan:
        return codec.loads(DriverPlan, codec.dumps(self.variables[PLANNED]["plan"]))

    def _facts(self) -> Host:
        host = self._ask(Host, "facts", paths=driver_files.PATHS, services=after.SERVICES)
        self._manager = "apt" if host.uses_apt else "dnf"
        return host

    def _try(self, kind: type[T], question: str, sources: Sources, **more: Any) -> T:
        key = {"key_url": sources.key_url, "key_path": sources.key_path}
        return self._ask(kind, question, manager=self._manager, **key, **more)

    def _ask(self, kind: type[T], question: str, **arguments: Any) -> T:
        result = self.call("driver", _DEADLINE_S, question=question, **arguments)
        if result.get("failed"):
            raise Unanswered(result)
        try:
            if len(answer := str(result.get("answer"))) > _MAX_ANSWER_CHARACTERS:
                raise FormatError("it is too long")
            return codec.loads(kind, answer)
        except FormatError as error:
            raise FormatError(f"its answer about its driver is unusable: {error}") from None


def _failed(message: str, problem: str = "driver") -> Result:
    return {"failed": True, "problem": problem, "msg": printable(message)[:_MAX_MESSAGE]}


def _words(result: Mapping[str, Any]) -> str:
    """Of a task that failed, or of the first item that did."""
    failed = next((item for item in result.get("results", [result]) if _is_bad(item)), None)
    if not failed:
        return ""
    said = str(failed.get("stderr") or failed.get("stdout") or failed.get("msg") or "no reason")
    return " ".join(" ".join(said.splitlines()[-4:]).split())[-500:]


def _is_bad(result: Mapping[str, Any]) -> bool:
    return bool(result.get("failed") or result.get("rc"))


def _forecast(plan: DriverPlan, host: Host, reboot: str | None) -> str:
    selection = plan.selection
    new = [f"{package.name} {package.version}" for package in host.lacking(selection.wanted)]
    gone = (*selection.unwanted, *plan.delete)
    lists = {"install": new, "remove": gone, "write": plan.write}
    parts = [f"{verb} {', '.join(items)}" for verb, items in lists.items() if items]
    if not plan.commands and (steps := after.settling(plan, host).steps):
        parts.append(f"take the steps {', '.join(steps)}")
    if reboot:
        parts.append(f"need a reboot, since {reboot}")
    return f"for driver {selection.module} it would {'; '.join(parts) or 'change nothing'}"


def _success(plan: DriverPlan, result: after.DriverResult) -> str:
    if plan.choice.image:
        kernels = ", ".join(plan.selection.kernels)
        return f"is built for {kernels}. In an image nothing is loaded, and no GPU was tried"
    return f"computed rightly on {counted(result.gpus_proved, 'GPU')}"
