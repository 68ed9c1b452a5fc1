"""Computes the forces in a periodic cell of charged atoms on the CPU, as pairs.cu does.

A larger system consists of copies of the cell. Positions lie on a grid on which FP32 subtracts
exactly, so all copies of an atom must feel the same force, bit for bit.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import default_rng

from ...numerics import Array

ATOMS = 1000
NEIGHBOURS = 144  # in each atom's list; about 100 of them are within the cut-off
SIDE_NM = 3.125

_GRID_NM = 2.0**-10
_JITTER_NM = 0.04
_CUT_OFF_NM = 0.90625
_C12, _C6 = 2.6e-6, 2.6e-3  # Lennard-Jones coefficients of water's oxygen
_COULOMB, _EWALD = 138.935, 3.4375
_TOLERANCE = 2e-5  # relative to the sum of the terms' magnitudes; r**12 magnifies rounding

Copies = tuple[int, int, int]
_erfc = np.vectorize(math.erfc, otypes=[float])


@dataclass(frozen=True)
class Cell:
    atoms: Array  # x, y, z and charge, in FP32
    neighbours: Array  # per atom and neighbour: the offset of its cell in x, y, z, and its index


def new_cell(seed: int) -> Cell:
    source, per_side = default_rng(seed), round(ATOMS ** (1 / 3))
    lattice = (np.indices((per_side,) * 3).reshape(3, -1).T + 0.5) * SIDE_NM / per_side
    places = lattice + source.uniform(-_JITTER_NM, _JITTER_NM, lattice.shape)
    charges = source.permutation(np.resize([0.8125, -0.8125], ATOMS))
    atoms = np.column_stack([np.rint(places / _GRID_NM) * _GRID_NM, charges]).astype(np.float32)
    numbers = np.sort(np.argsort(_distances_squared(atoms), kind="stable")[:, :NEIGHBOURS])
    steps = np.rint((atoms[:, np.newaxis, :3] - atoms[numbers, :3]) / SIDE_NM)
    return Cell(atoms, np.dstack([steps, numbers]).astype(np.int32))


def forces(atoms: Array) -> tuple[Array, Array]:
    """Return each atom's force and energy in FP64, and how far FP32 may differ from them."""
    own, other = np.nonzero(_distances_squared(atoms) < _CUT_OFF_NM**2)
    apart = _nearest(atoms[own, :3] - atoms[other, :3]).astype(float)
    r = np.linalg.norm(apart, axis=1)
    charge = _COULOMB * atoms[own, 3].astype(float) * atoms[other, 3]
    energies = np.stack([_C12 / r**12, -_C6 / r**6, charge * _erfc(_EWALD * r) / r])
    pushes = energies * [[12], [6], [1]]
    pushes[2] += charge * 2 * _EWALD / math.sqrt(math.pi) * np.exp(-((_EWALD * r) ** 2))
    terms = [*(pushes * along / r**2 for along in apart.T), energies]

    def per_atom(parts: list[Array]) -> Array:
        return np.column_stack([np.bincount(own, part.sum(axis=0), ATOMS) for part in parts])

    return per_atom(terms), _TOLERANCE * per_atom([np.abs(term) for term in terms])


def _nearest(apart: Array) -> Array:
    nearest: Array = apart - SIDE_NM * np.rint(apart / SIDE_NM)
    return nearest


def _distances_squared(atoms: Array) -> Array:
    squared: Array = np.add.reduce([_nearest(x[:, np.newaxis] - x) ** 2 for x in atoms.T[:3]])
    np.fill_diagonal(squared, np.inf)
    return squared
