"""Reads the energies and the rate that LAMMPS prints for one trajectory."""

import math
import re

from ....backends.device import CannotRunError
from ...external.runs import parse_rate
from ..energies import Energies
from .program import NAME

HEADER = re.compile(r"^ *Step +(.+)", re.MULTILINE)
_TABLE = re.compile(rf"{HEADER.pattern}\n((?:.*\n)*?)Loop time of ", re.MULTILINE)


def read_energies(output: str, steps: int) -> dict[int, Energies]:
    """Parse the table of energies by step, skipping any warnings between its rows."""
    table, found = _TABLE.search(output), {}
    names = table[1].split() if table else []
    for row in table[2].splitlines() if table else ():
        step, *values = row.split() or [""]
        try:
            found[int(step)] = dict(zip(names, map(float, values), strict=True))
        except ValueError:
            continue
    if not found.keys() >= {0, steps}:
        raise CannotRunError("LAMMPS printed no table of energies that can be read")
    return dict(found)


def read_rate(output: str) -> float:
    loop = re.search(r"^Loop time of (\S+) .* for (\d+) steps", output, re.MULTILINE)
    if not loop:
        raise CannotRunError("LAMMPS printed no loop time")
    try:
        seconds = float(loop[1])
    except ValueError:
        seconds = math.nan
    if not 0 < seconds < math.inf:
        raise CannotRunError(f"LAMMPS's loop time {loop[1][:40]!r} is not a number above 0")
    return parse_rate(NAME, f"{float(loop[2]) / seconds}")


def read_atoms(output: str) -> int:
    atoms = re.search(r"^Loop time of .* with (\d+) atoms", output, re.MULTILINE)
    if not atoms:
        raise CannotRunError("LAMMPS did not print its number of atoms")
    return int(atoms[1])
