"""The `burnin_slurm_*` variables."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...python.fleetburn.plan import values


@dataclass(frozen=True)
class SlurmSettings:
    drain: bool = False


SLURM_PARSERS: Mapping[str, values.Parser[Any]] = {
    "drain": values.boolean,
}
