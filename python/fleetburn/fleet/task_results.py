"""Describes what an action offers this package, and reads the results of Ansible's tasks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol, get_args

from ..model.record import Problem, ProblemKind

Result = dict[str, Any]
Say = Callable[..., None]  # prints each argument as a line for the operator


class HostConnection(Protocol):
    """Reaches one host. A call that gets no answer in time returns a failed result."""

    def call(self, module: str, deadline_s: float, **arguments: Any) -> Result:
        """Run a module. A name without a dot means one of this collection's."""

    def shell(self, command: Sequence[str], deadline_s: float, become: bool = False) -> Result:
        """Run a command. The result's `line` is the last line of its output."""


def problem_of(failure: Mapping[str, Any]) -> Problem:
    """Turn the result of a failed task into a problem for the host's record."""
    kind: Any = failure.get("problem")
    stderr = str(failure.get("module_stderr") or "").strip().splitlines()[-1:]
    message = " ".join(str(failure.get("msg", "a task failed")).split())
    detail = f"{message.rstrip('.')}: {stderr[0]}" if stderr else message
    return Problem(kind if kind in get_args(ProblemKind) else "not_run", detail[:1000])
