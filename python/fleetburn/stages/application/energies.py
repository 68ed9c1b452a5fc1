"""Compares the energies of a molecular simulation with the CPU's."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from ...backends.device import CannotRunError
from ...numerics import Array

Energies = Mapping[str, float]  # by the program's name for each term


@dataclass(frozen=True)
class Tolerance:
    """Allows for a GPU's other order of addition and lower precision. See docs/performance.md."""

    of_term: float  # a share of the term itself
    of_largest: float  # and of the largest, since a small term may be a difference of large ones


def disagreement(
    step: int,
    found: Energies,
    expected: Energies,
    tolerance: Tolerance,
    inject_fault: Callable[[Array], None],
) -> str | None:
    if missing := [name for name in expected if name not in found]:
        raise CannotRunError(f"its output has no {missing[0]} at step {step}")
    names = sorted(expected, key=lambda name: -abs(expected[name]))
    values = np.array([found[name] for name in names], "<f8")
    inject_fault(values.view("<u2")[3:4])  # the largest term's top bits; its low bits are noise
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
