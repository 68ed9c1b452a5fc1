"""Reads the results of Ansible's tasks, which are plain dictionaries."""

from collections.abc import Mapping
from typing import Any, get_args

from ..model.record import Problem, ProblemKind

Result = dict[str, Any]


def problem_of(failure: Mapping[str, Any]) -> Problem:
    """Turn the result of a failed task into a problem for the host's record."""
    kind: Any = failure.get("problem")
    stderr = str(failure.get("module_stderr") or "").strip().splitlines()[-1:]
    detail = ": ".join([" ".join(str(failure.get("msg", "a task failed")).split()), *stderr])
    return Problem(kind if kind in get_args(ProblemKind) else "not_run", detail[:1000])
