"""The `burnin_runtime_*` variables."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...python.fleetburn.errors import UsageError
from ...python.fleetburn.plan import values
from . import paths


@dataclass(frozen=True)
class RuntimeSettings:
    python: str | None = None
    cuda: int = 12
    pip_args: tuple[str, ...] = ()


def _arguments(value: Any) -> tuple[str, ...]:
    try:
        return tuple(
            map(str, value if isinstance(value, list | tuple) else shlex.split(str(value)))
        )
    except ValueError as error:
        raise UsageError(str(error)) from None


RUNTIME_PARSERS: Mapping[str, values.Parser[Any]] = {
    "python": paths.program,
    "cuda": values.integer(12, 13),
    "pip_args": _arguments,
}
