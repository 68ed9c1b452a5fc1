"""Builds a box of SPC/E water for GROMACS, from copies of the small box that ships with it."""

import itertools
import math
from collections.abc import Callable
from pathlib import Path

TPR = "water.tpr"
_CELL_NM, _CELL_MOLECULES = "1.86206", 216

_TOPOLOGY = """\
[ defaults ]
1 2
[ atomtypes ]
OW 8 15.9994 0 A 0.316557 0.650194
HW 1 1.008 0 A 0 0
[ moleculetype ]
SOL 2
[ atoms ]
1 OW 1 SOL OW 1 -0.8476
2 HW 1 SOL HW1 1 0.4238
3 HW 1 SOL HW2 1 0.4238
[ settles ]
1 1 0.1 0.1633
[ exclusions ]
1 2 3
2 1 3
3 1 2
[ system ]
water
[ molecules ]
SOL {molecules}
"""
# Neighbour lists, energies and the thermostat need the CPU, so they are rare and the GPU sets the
# rate. A list lasts long only with a short step: at 2 fs, lists took an eighth of an H100's time.
_PARAMETERS = """\
dt = 0.001
nsteps = -1
nstlist = {nstlist}
nstcalcenergy = 2000
nstcomm = 2000
nstenergy = 0
nstlog = 0
coulombtype = PME
rcoulomb = 1.0
rvdw = 1.0
tcoupl = v-rescale
tc-grps = System
tau-t = 1.5
ref-t = 300
nsttcouple = 200
ld-seed = 1
gen-vel = yes
gen-temp = 300
gen-seed = 1
"""


def make_water(atoms: int, on_gpu: bool, folder: Path, gmx: Callable[..., object]) -> None:
    """Write TPR with about `atoms` atoms. `gmx` runs one of GROMACS's tools in the folder."""
    cells = _cells(atoms)
    topology = _TOPOLOGY.format(molecules=_CELL_MOLECULES * math.prod(cells))
    (folder / "water.top").write_text(topology)
    (folder / "water.mdp").write_text(_PARAMETERS.format(nstlist=400 if on_gpu else 10))
    gmx("solvate", "-cs", "spc216.gro", "-box", _CELL_NM, "-o", "cell.gro")
    gmx("genconf", "-f", "cell.gro", "-nbox", *map(str, cells), "-o", "water.gro")
    gmx("grompp", "-f", "water.mdp", "-c", "water.gro", "-p", "water.top", "-o", TPR)


def _cells(atoms: int) -> tuple[int, ...]:
    """Return the cells along each edge of a box that is nearly a cube, and over two cut-offs."""
    wanted = atoms / (3 * _CELL_MOLECULES)
    edge = max(2, int(wanted ** (1 / 3)))
    boxes = itertools.combinations_with_replacement((edge, edge + 1), 3)
    return min(boxes, key=lambda box: abs(math.prod(box) - wanted))
