"""Defines the base classes of the collection's actions.

An action is an adapter: it validates its arguments, reads Ansible's variables, reaches the host,
and leaves every decision to `fleetburn.fleet`. One that does several things has a method for each,
marked with `@step`, and a task chooses among them with its argument `step`:

    class ActionModule(HostAction):
        @step(failure="dict")
        def give_up(self, failure: Result) -> Result: ...

One that does a single thing overrides `act`, and declares any arguments in `ARGUMENTS`.
"""

import contextlib
import functools
import hashlib
import shlex
import signal
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

from ansible.errors import AnsibleConnectionFailure, AnsibleError
from ansible.plugins.action import ActionBase
from ansible.utils.display import Display

from ...python.fleetburn.errors import FleetburnError, UsageError
from ...python.fleetburn.fleet.jobs.state import Jobs, JobState
from ...python.fleetburn.fleet.settings import Settings, read_settings
from ...python.fleetburn.fleet.task_results import Result as Result
from ...python.fleetburn.fleet.task_results import problem_of as problem_of
from ...python.fleetburn.model.finding import Finding
from ...python.fleetburn.model.record import Problem
from ...python.fleetburn.parsing import values
from ...python.fleetburn.report.wording import printable
from ...python.fleetburn.store import codec
from ...python.fleetburn.store.run_folder import RunFolder

_Method = TypeVar("_Method", bound=Callable[..., Result])

# Where the role registers the results of `plan`, `look` and `begin`.
PLANNED, LOOKED, RUN = "__burnin_planned", "__burnin_looked", "__burnin_run"
# In an upgrade's burns, the folder that has each host's settings. They overrule the variables.
_PINNED = "__burnin_pinned"
_PROFILE = "burnin_profile"
IDS_NAME = "ids.json"  # in the playbook's scratch folder: each host's job
TAKEN_OVER = "another playbook has taken over this run's folder; run this one again to attach"
CHECK_MODE = Problem("not_run", "check mode: it is ready, and nothing was burned")


def step(**types: str) -> Callable[[_Method], _Method]:
    """Mark a method as a step. Each keyword names a required argument and its Ansible type."""

    def mark(method: _Method) -> _Method:
        vars(method)["arguments"] = {n: {"type": t, "required": True} for n, t in types.items()}
        return method

    return mark


class Action(ActionBase):  # type: ignore[misc]
    """An action that runs on the controller alone."""

    ARGUMENTS: ClassVar[dict[str, dict[str, Any]]] = {}  # an Ansible argument spec
    _requires_connection = False

    def act(self, args: Mapping[str, Any]) -> Result:
        """Do the task, given its validated arguments. By default, run the step that they name."""
        others = {str(name): value for name, value in args.items() if name != "step"}
        result: Result = getattr(self, args["step"])(**others)
        return result

    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        result: Result = super().run(tmp, task_vars)
        args = self._validated_arguments()
        self.variables = task_vars or {}
        self._passed_on: Result = {}
        try:
            result.update(self.act(args))
        except (FleetburnError, OSError) as error:
            result.update(failed=True, msg=str(error))
        return result | self._passed_on

    def _validated_arguments(self) -> Mapping[str, Any]:
        spec, members = dict(self.ARGUMENTS), vars(type(self)).items()
        steps = {name: each.arguments for name, each in members if hasattr(each, "arguments")}
        args: Mapping[str, Any] = self._task.args
        if steps:
            spec["step"] = {"type": "str", "required": True, "choices": list(steps)}
            spec |= steps.get(str(args.get("step")), {})
        elif not spec and self._task.action.endswith(".driver"):  # it declares no steps yet
            return args
        _, args = self.validate_argument_spec(spec)
        return args

    @property
    def host(self) -> str:
        return str(self.variables["inventory_hostname"])

    def read_settings(self) -> Settings:
        template = self._templar.template
        if self.is_pinned:
            folder = Path(template(self.variables[_PINNED]))
            return codec.loads(Settings, (folder / hashed(self.host)).read_bytes())
        if self.mode == "upgrade" and not self.has_profile:
            return read_settings({**self.variables, _PROFILE: "upgrade"}, template)
        return read_settings(self.variables, template)

    @property
    def has_profile(self) -> bool:
        return not values.is_unset(self._templar.template(self.variables.get(_PROFILE)))

    @property
    def is_pinned(self) -> bool:
        return _PINNED in self.variables

    @functools.cached_property
    def planned(self) -> Settings:
        """As they were when the run was planned. Its files may change during a day's burn."""
        return codec.loads(Settings, self.variables[PLANNED]["settings"])

    @property
    def mode(self) -> str:
        """The name of the playbook."""
        return str(self.variables.get("__burnin_mode", "burnin"))

    @property
    def this_run(self) -> Mapping[str, Any]:
        if "folder" not in self.variables.get(RUN, {}):
            raise UsageError("there is no burn; run the role fleetburn.gpu.burnin first")
        run: Mapping[str, Any] = self.variables[RUN]
        return run

    @functools.cached_property
    def jobs(self) -> Jobs:
        ids = codec.parse_json(Path(self.this_run["scratch"], IDS_NAME).read_bytes())
        return Jobs(RunFolder(Path(self.this_run["folder"])), ids)

    @property
    def job(self) -> JobState:
        if state := self.jobs.get(self.host):
            return state
        raise UsageError(TAKEN_OVER)

    @functools.cached_property
    def settings(self) -> Settings:
        """Those of the host's burn, which may have begun under an earlier playbook."""
        return self.job.settings

    @property
    def starting(self) -> bool:
        """Whether this host is about to begin a burn, rather than rejoin one or be left out."""
        return self.job.status == "waiting"

    @functools.cached_property
    def starting_hosts(self) -> list[str]:
        """As the run began. One that could not be prepared is no longer `starting`."""
        return list(map(str, self.this_run["starting"]))

    def warn(self, *warnings: Any) -> None:
        self._passed_on.setdefault("warnings", []).extend(warnings)

    def beyond_check_mode(self, findings: Iterable[Finding]) -> tuple[Finding, ...]:
        return tuple(finding for finding in findings if finding.message != CHECK_MODE.detail)

    def of_every_host(self, variable: str) -> dict[str, Any]:
        """A registered variable, for the hosts that are still in the play."""
        hostvars = self.variables["hostvars"]
        found = {
            host: hostvars[host].get(variable) for host in self.variables["ansible_play_batch"]
        }
        return {str(host): value for host, value in found.items() if value}


class HostAction(Action):
    _requires_connection = True

    def call(self, module: str, deadline_s: float, **arguments: Any) -> Result:
        """Run one of our modules. A host that does not answer fails, so that it can be rescued."""
        given = {name: value for name, value in arguments.items() if value is not None}
        try:
            with deadline(deadline_s):
                result: Result = self._execute_module(
                    f"fleetburn.gpu.{module}", given, task_vars=self.variables
                )
        except (AnsibleConnectionFailure, NoAnswer) as error:
            return self._unreachable(error)
        except AnsibleError as error:  # such as a `become` that lacks its password
            return {"failed": True, "msg": error}
        if isinstance(warnings := result.get("warnings"), list):
            self.warn(*warnings)
        # Or each call would seek it anew. No other fact is taken: a host could set any variable.
        if key := self._discovered_interpreter_key:
            self._passed_on["ansible_facts"] = {key: self._discovered_interpreter}
        return result

    def shell(self, command: Sequence[str], deadline_s: float, become: bool = False) -> Result:
        """Far quicker than a module. Gives the last line of output: a login may print others."""
        try:
            with deadline(deadline_s):
                done = self._low_level_execute_command(shlex.join(command), sudoable=become)
        except (AnsibleConnectionFailure, NoAnswer) as error:
            return self._unreachable(error)
        except AnsibleError:  # of `become`, which a module call will explain
            return {"line": ""}
        return {"line": str(done["stdout"]).strip().rpartition("\n")[2]}

    def _unreachable(self, error: BaseException) -> Result:
        self._connection._shell.tmpdir = None  # or cleaning up would try the host again
        return {"failed": True, "problem": "unreachable", "msg": " ".join(str(error).split())}


def hashed(host: str) -> str:
    """Names a host's scratch file, as the role does with `hash('sha256')`."""
    return hashlib.sha256(host.encode()).hexdigest()


def say(*lines: str) -> None:
    Display().display("\n".join(f"fleetburn: {printable(line)}" for line in lines))


class NoAnswer(BaseException):
    """Not an Exception, which the connection would catch and try again after."""


@contextlib.contextmanager
def deadline(seconds: float) -> Iterator[None]:
    """A host that freezes leaves its connection open, and would hold up the whole fleet."""

    def expire(*_: object) -> None:
        raise NoAnswer(f"no answer in {seconds:g} s")

    previous = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
