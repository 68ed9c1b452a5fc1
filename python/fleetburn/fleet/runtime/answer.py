"""Reads what the `runtime` module answers. It comes from a host, so none of it is trusted."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from .....plugins.module_utils.host_python import PYTHON_VERSIONS
from ...errors import FormatError
from ...report.wording import printable
from .wheels import Target

MAX_TEXT = 2000
MAX_OFFERED = 10_000

_PROBLEMS = ("driver", "no_gpu", "not_run", "unreachable")


@dataclass(frozen=True)
class Request:
    """What a host says when it asks for packages."""

    target: Target
    offered: list[str]  # the files in its folder of wheels
    ticket: str  # the same for the hosts that would share the venv


def result_of(answer: Mapping[str, Any]) -> dict[str, Any]:
    """The fields that may become the task's result."""
    if not answer.get("failed"):
        return {name: _path(answer, name) for name in ("python", "library")}
    problem = answer.get("problem")
    result = {
        "failed": True,
        "problem": problem if problem in _PROBLEMS else "not_run",
        "msg": _line(answer.get("msg", "the module failed")),
    }
    if lines := str(answer.get("module_stderr") or "").strip().splitlines():
        result["module_stderr"] = _line(lines[-1])
    return result


def programs_of(answer: Mapping[str, Any], names: Iterable[str]) -> dict[str, str]:
    """The paths that the `applications` module gives."""
    programs = answer.get("programs")
    if not isinstance(programs, dict):
        raise _damaged("programs")
    return {name: _path(programs, name) for name in names}


def request_of(answer: Mapping[str, Any]) -> Request:
    target, offered = answer.get("target"), answer.get("offered")
    if not (isinstance(target, dict) and isinstance(offered, list)):
        raise _damaged("target")
    if len(offered) > MAX_OFFERED:
        raise FormatError(f"burnin_runtime_host_wheels holds over {MAX_OFFERED:,} files")
    python = _field(target, "python", "|".join(map(re.escape, PYTHON_VERSIONS)))
    glibc = re.fullmatch(r"glibc 2\.([1-9][0-9])(\.[0-9]+)*", str(target.get("libc")))
    machine = _field(target, "machine", "[a-z0-9_]{1,20}")
    # No wheel is for glibc 2.1, so with another libc only pure Python suits.
    checked = Target(python, machine, int(glibc[1]) if glibc else 1)
    return Request(checked, list(map(str, offered)), _field(answer, "ticket", "[0-9a-f]{0,32}"))


def _path(answer: Mapping[str, Any], name: str) -> str:
    path = _field(answer, name, r"/(?:(?!\{[{%#]).){0,4095}")  # with no start of a template
    if not path.isprintable():
        raise _damaged(name)
    return path


def _field(answer: Mapping[str, Any], name: str, pattern: str) -> str:
    value = answer.get(name)
    if not (isinstance(value, str) and re.fullmatch(pattern, value)):
        raise _damaged(name)
    return value


def _line(value: Any) -> str:
    return printable(str(value)[:MAX_TEXT])


def _damaged(name: str) -> FormatError:
    return FormatError(f"the host's answer about its runtime has no usable `{name}`")
