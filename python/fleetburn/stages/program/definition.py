"""Defines the stage type `program`."""

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, Literal

from ...errors import UsageError
from ...model.stage import MODERN_CAPABILITY
from ...parsing import values
from ...parsing.documents import fields, items
from ..external.definition import LONGEST_NAME, SHARED_KEYS, ExternalSpec, bounded_text


@dataclass(frozen=True)
class ProgramSpec(ExternalSpec):
    """`rate`, `expect` and `fail_on` are regular expressions, matched on each line of output."""

    name: str
    command: tuple[str, ...]
    rate: str
    unit: str
    expect: str | None = None  # a run must print a matching line to pass
    fail_on: str | None = None  # a matching line counts as a wrong result
    timeout_s: float = 600.0  # of one run
    noisy: bool = False
    kind: Literal["program"] = "program"

    about = "a program of your own, from a profile that gives its arguments and its rate"
    starts_program = True

    @classmethod
    def from_profile(cls, kind: str, entry: Any) -> tuple["ProgramSpec"]:
        parsers = {
            **SHARED_KEYS,
            "name": _name,
            "command": _command,
            "rate": _rate_pattern,
            "unit": _unit,
            "expect": _pattern,
            "fail_on": _pattern,
            "timeout": values.duration,
        }
        given = fields(entry, parsers, ["duration", "name", "command", "rate", "unit"])
        timeout_s = given.pop("timeout", cls.timeout_s)
        return (cls(given.pop("duration"), timeout_s=timeout_s, **given),)

    @classmethod
    def has_name(cls, name: str) -> bool:
        return bool(re.fullmatch("program-.+", name, re.IGNORECASE))

    @classmethod
    def left_out(cls, planned: Collection[str]) -> None:
        return None

    def stage_name(self, capability: int = MODERN_CAPABILITY) -> str:
        return f"program-{self.name}"

    @property
    def operator_command(self) -> tuple[str, ...]:
        return self.command

    @property
    def overrun_s(self) -> float:
        return self.timeout_s

    @property
    def rate_unit(self) -> str:
        return self.unit

    @property
    def proves_gpu_use(self) -> bool:
        return bool(self.expect)


def _name(value: Any) -> str:
    if not re.fullmatch(rf"[a-z0-9][a-z0-9_.-]{{0,{LONGEST_NAME - 1}}}", values.word(value)):
        values.refuse(value, f"a name of up to {LONGEST_NAME} letters, digits and hyphens")
    return values.word(value)


def _unit(value: Any) -> str:
    unit = bounded_text(value).strip()
    if not (unit.isprintable() and 0 < len(unit) <= LONGEST_NAME):
        values.refuse(value, f"a unit of up to {LONGEST_NAME} characters, such as images/s")
    return unit


def _command(value: Any) -> tuple[str, ...]:
    """Parse a list of arguments, or a line that is split as a shell would. No shell runs it."""
    if isinstance(value, str):
        try:
            value = shlex.split(bounded_text(value))
        except ValueError as error:
            raise UsageError(str(error).lower()) from None
        if operator := next((each for each in value if re.fullmatch(r"[|&;]+|2?>.*", each)), None):
            raise UsageError(f"no shell runs it, so {operator} would be an argument; use sh -c")
    command = items(_argument)(value)
    if not command or not command[0]:
        raise UsageError("name the program")
    if "/" in command[0] and not command[0].startswith(("/", "~")):
        values.refuse(command[0], "a whole path on the host, or a name on its PATH")
    return command


def _argument(value: Any) -> str:
    """Accept only text and whole numbers: YAML has altered any other, such as 1.10 or `on`."""
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    return "" if value == "" else bounded_text(value)


def _pattern(value: Any) -> str:
    pattern = bounded_text(value).rstrip("\r\n")
    try:
        if re.search(pattern, ""):
            values.refuse(value, "a pattern that needs some text to match")
    except (re.error, RecursionError, OverflowError) as error:
        values.refuse(value, f"a regular expression ({error})")
    return pattern


def _rate_pattern(value: Any) -> str:
    pattern = _pattern(value)
    if re.compile(pattern).groups != 1:
        values.refuse(value, r"a pattern with one group, around the number: 'speed: (\S+)'")
    return pattern
