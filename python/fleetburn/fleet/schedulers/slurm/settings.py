"""The `burnin_slurm_*` variables."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ....parsing import values


@dataclass(frozen=True)
class SlurmSettings:
    drain: bool = False
    node: str | None = None
    host: str = "localhost"
    scontrol: tuple[str, ...] = ("scontrol",)
    timeout: float = 3600
    resume_simulated: bool = False


def _name(value: Any) -> str:
    if isinstance(value, bool) or not re.fullmatch(r"\w[\w.:@-]*", values.word(value), re.ASCII):
        values.refuse(value, "the name of one machine")
    return str(value).strip()


def _command(value: Any) -> tuple[str, ...]:
    try:
        words = shlex.split(value) if isinstance(value, str) else value
    except ValueError:
        words = None
    if not (isinstance(words, list | tuple) and words and words[0]):
        values.refuse(value, "a command, such as `sudo -n scontrol`")
    return tuple(map(str, words))


SLURM_PARSERS: Mapping[str, values.Parser[Any]] = {
    "drain": values.boolean,
    "node": _name,
    "host": _name,
    "scontrol": _command,
    "timeout": values.duration_or_zero,
    "resume_simulated": values.boolean,
}
