"""Writes the scripts for Kokkos: one copy of a system for the CPU, and many for the GPU.

Periodic copies follow the trajectory of one copy, with the same energies for each atom, once
nothing depends on the number of atoms. So the CPU's part stays short, whatever the GPU's size.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ....backends.device import CannotRunError
from ..definition import Code
from .reference import reporting

Counts = tuple[int, int, int]  # along each axis
END = "End of the trajectory"
_TABLE, _TABLE_ROWS = "colloid.table", 20_000


@dataclass(frozen=True)
class System:
    terms: str
    copies: Counts
    steps: int  # few enough that rounding does not make the GPU's trajectory leave the CPU's
    state: str  # what each atom needs to start again
    options: str  # of the package
    mesh: Counts | None = None  # PPPM's, for one copy


SYSTEMS: dict[Code, System] = {
    # The copies give each thread of an H100 about one atom. CHARMM's dihedrals need half lists.
    "lmr": System(
        "ke pe evdwl ecoul elong emol",
        copies=(2, 2, 2),
        steps=300,
        state="x y z vx vy vz ix iy iz",
        options="neigh half newton on",
        mesh=(25, 32, 32),
    ),
    # A particle has few neighbours, so it takes this many for kernels to outlast their launches.
    "lmc": System(
        "ke pe", copies=(40, 40, 1), steps=2000, state="x y vx vy", options="neigh full newton off"
    ),
}
_EWALD = 0.2488  # per ångström; with the mesh, it is what PPPM chooses for one copy
# The colloid's pressure rises over this many steps. Over more, its box would grow at first, and
# Kokkos would allocate its bins again and again.
_RAMP_STEPS = 5000


def cpu_script(system: System, commands: list[str]) -> list[str]:
    commands = _joined(commands)
    # Kokkos has no colloid style, so the GPU reads tables of the style that the CPU has run.
    tables = [
        f"pair_write {types} {_TABLE_ROWS} rsq {inner} {outer} {_TABLE} {name}"
        for types, name, inner, outer in _colloid_pairs(commands)
    ]
    return [*commands, *_set_up(system, (1, 1, 1)), *_trajectory(system, commands), *tables]


def gpu_script(system: System, commands: list[str], cpu_folder: Path) -> list[str]:
    """The script repeats the trajectory for ever, since building the system takes seconds."""
    commands = _joined(commands)
    trajectory = _trajectory(system, commands)
    first_fix = next(at for at, command in enumerate(commands) if command.startswith("fix "))
    return [
        *commands[:first_fix],
        "replicate {} {} {}".format(*system.copies),  # LAMMPS refuses this after SHAKE's fix
        *commands[first_fix:],
        *_tabulated(commands, cpu_folder / _TABLE),
        *_set_up(system, system.copies),
        # If the GPU sorts the atoms, SHAKE blows up in the second trajectory.
        "atom_modify sort 0 0",
        f"write_dump all custom start.bin id {system.state}",
        "label again",
        f"read_dump start.bin 0 {system.state}",
        *trajectory,
        "info system fixes",
        f'print "{END}"',
        "jump SELF again",
    ]


def _joined(lines: list[str]) -> list[str]:
    """Put each command on one line, with single spaces and no comment."""
    whole = re.sub(r"&[ \t]*\n", " ", "\n".join(lines)).splitlines()
    return [" ".join(words) for line in whole if (words := line.partition("#")[0].split())]


def _set_up(system: System, copies: Counts) -> Iterator[str]:
    if system.mesh:
        mesh = (cells * count for cells, count in zip(system.mesh, copies, strict=True))
        yield "kspace_modify gewald {} mesh {} {} {}".format(_EWALD, *mesh)
    yield "compute_modify thermo_temp extra/dof 0"
    yield from reporting(system.terms, system.steps)
    yield "thermo_modify norm yes"


def _trajectory(system: System, commands: list[str]) -> list[str]:
    """Start the thermostat and the barostat afresh, make them blind to the size, and run."""
    pattern = re.compile(r"(fix (\S+) all npt .*\b(?:iso|z) \S+ \S+) (\S+)(.*)")
    npt = next(filter(None, map(pattern.fullmatch, commands)), None)
    if not npt:
        raise CannotRunError("LAMMPS's input lacks the `fix npt` that its source has")
    start, name, damping, rest = npt.groups()
    # The piston's mass grows as the atoms plus one, and the damping time makes up for that one.
    # A drag would depend on that time.
    rest = re.sub(r" drag \S+", "", rest)
    return [
        f"{start} $({damping}*sqrt(atoms/(atoms+1))){rest}",
        f"compute_modify {name}_temp extra/dof 0",
        # The statistics after a run would idle the GPU for a second.
        f"run {system.steps} start 0 stop {_RAMP_STEPS} post no",
    ]


def _tabulated(commands: list[str], table: Path) -> Iterator[str]:
    if pairs := list(_colloid_pairs(commands)):
        yield f"pair_style table spline {_TABLE_ROWS}"
        yield from (f'pair_coeff {types} """{table}""" {name}' for types, name, *_ in pairs)
        # Kokkos has no lists by particle size, and would exchange such lists' atoms on the CPU.
        yield "neighbor 1 bin"
        yield "comm_modify mode single"


def _colloid_pairs(commands: list[str]) -> Iterator[tuple[str, str, str, str]]:
    """Yield each pair's types, its table's name, and the distances that the table spans."""
    for command in commands:
        if pair := re.fullmatch(r"pair_coeff (\d+) (\d+) \S+ \S+ (\S+) (\S+) (\S+)", command):
            first, second, one_diameter, other_diameter, cutoff = pair.groups()
            # The force is infinite at contact, and drops to zero at the cutoff itself.
            inner = f"$(({one_diameter}+{other_diameter})/2+0.05)"
            yield f"{first} {second}", f"pair{first}-{second}", inner, f"$({cutoff}-1e-12)"
