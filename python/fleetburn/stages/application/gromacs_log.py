"""Parses the log of a GROMACS run."""

import re
from dataclasses import dataclass
from pathlib import Path

from ...backends.device import CannotRunError
from .energies import Energies

_COLUMN = 15
_FRAME = re.compile(
    r"^ +Step +Time\n +(\d+) +(\S+)\n"
    r"(?:(?! +Step +Time\n).*\n)*? +Energies \(kJ/mol\)\n((?:.+\n)+)",
    re.MULTILINE,
)
_ON_GPU = {
    "non-bonded": re.compile(r"^PP tasks will do .*short-ranged.* on the GPU", re.MULTILINE),
    "PME": re.compile(r"^PME tasks will do .* on the GPU", re.MULTILINE),
}


@dataclass(frozen=True)
class Frame:
    step: int
    time_ps: float
    terms: Energies

    @property
    def potentials(self) -> Energies:
        """Return the terms that depend on positions alone. The log lists them before their sum."""
        names = list(self.terms)
        return {name: self.terms[name] for name in names[: names.index("Potential")]}


@dataclass(frozen=True)
class Log:
    first: Frame
    last: Frame
    atoms: int
    ns_per_day: str | None
    left_on_cpu: tuple[str, ...]


def read_log(path: Path) -> Log:
    try:
        text = path.read_text("utf-8", "replace")
        frames = _FRAME.findall(text.partition("A V E R A G E S")[0])
        first, last = (_frame(*frames[place]) for place in (0, -1))
        atoms = int(re.findall(r"^There are: (\d+) Atoms", text, re.MULTILINE)[0])
    except (OSError, IndexError, ValueError):
        raise CannotRunError("GROMACS wrote no log with energies that can be read") from None
    rate = re.search(r"\(ns/day\).*\nPerformance: +(\S+) ", text)
    on_cpu = tuple(work for work, line in _ON_GPU.items() if not line.search(text))
    return Log(first, last, atoms, rate and rate[1], on_cpu)


def _frame(step: str, time_ps: str, table: str) -> Frame:
    """Parse alternating rows of names and values. Names have fixed widths, and may hold spaces."""
    rows = table.splitlines()
    names = [
        row[at : at + _COLUMN].strip() for row in rows[::2] for at in range(0, len(row), _COLUMN)
    ]
    values = [float(value) for row in rows[1::2] for value in row.split()]
    if "Potential" not in names[1:]:
        raise ValueError("no potential energies")
    return Frame(int(step), float(time_ps), dict(zip(names, values, strict=True)))
