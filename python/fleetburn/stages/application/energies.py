"""Holds a molecular simulation's energies against the CPU's."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ...backends.device import CannotRunError
from ...numerics import Array

Energies = Mapping[str, float]  # by the program's name for each term


@dataclass(frozen=True)
class Tolerance:
    """A GPU adds in another order and often with fewer bits. docs/performance.md has the noise."""

    of_term: float
    of_largest: float  # a small term may be what is left of large ones that cancel


def disagreement(
    step: int,
    found: Energies,
    expected: Energies,
    tolerance: Tolerance,
    tamper: Callable[[Array], None],
) -> str | None:
    if missing := [name for name in expected if name not in found]:
        raise CannotRunError(f"its output has no {missing[0]} at step {step}")
    names = sorted(expected, key=lambda name: -abs(expected[name]))
    values = np.array([found[name] for name in names], "<f8")
    tamper(values.view("<u2")[3:4])  # the largest term's first bits: its last ones are noise
    floor = tolerance.of_largest * abs(expected[names[0]])
    for name, value in zip(names, values.tolist(), strict=True):
        allowed = tolerance.of_term * abs(expected[name]) + floor
        if not abs(value - expected[name]) <= allowed:
            return (
                f"at step {step}, {name} is {value:.7g}, and on the CPU {expected[name]:.7g}; "
                f"they may differ by {allowed:.2g}"
            )
    return None


def require_finite(name: str, reference: Energies) -> None:
    if not all(map(math.isfinite, reference.values())):
        raise CannotRunError(f"{name} gives energies that are not finite on the CPU too")
