"""Describes how much of a GPU's memory a stage takes, and in what order it reads it."""

import re
from dataclasses import dataclass
from typing import Any, Literal

from ..errors import UsageError
from ..parsing.values import NUMBER, refuse, word

Access = Literal["sequential", "strided", "random"]

_UNITS_BYTES = {
    **{f"{letter}b": 1000**power for power, letter in enumerate("mgt", 2)},
    **{
        f"{letter}{end}": 1024**power
        for power, letter in enumerate("mgt", 2)
        for end in ("", "i", "ib")
    },
}


@dataclass(frozen=True)
class MemoryAmount:
    share: float = 1.0  # of what is free
    size_bytes: int | None = None  # instead of the share

    def __str__(self) -> str:
        if self.size_bytes is None:
            return f"{100 * self.share:g}% of free memory"
        return f"{self.size_bytes / 2**20:.0f} MiB"


ALL_FREE = MemoryAmount()


def memory_amount(value: Any) -> MemoryAmount:
    """Parse an amount such as 50%, 0.5 or 20GiB."""
    match = re.fullmatch(rf"({NUMBER})\s*(%|[a-z]*)", word(value))
    amount, unit = (float(match[1]), match[2]) if match else (0, "?")
    if unit in _UNITS_BYTES and 0 < amount < 1e9:
        return MemoryAmount(size_bytes=round(amount * _UNITS_BYTES[unit]))
    share = amount / 100 if unit == "%" else amount
    if unit == "%" and share > 1:
        raise UsageError(f"{amount:g}% is more memory than is free; the most is 100%")
    if unit not in ("%", "") or not 0 < share <= 1:
        refuse(value, "an amount of memory; write it like 50%, 20GiB or 4000MiB")
    return MemoryAmount(share)
