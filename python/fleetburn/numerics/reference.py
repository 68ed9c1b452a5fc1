"""Operands whose full-size product the CPU knows, element for element.

Each operand repeats `period` random rows, so the product repeats one period-by-period block,
which the CPU computes in a moment. The period is a prime larger than any kernel's tile: no tile
holds a row twice, and no address fault of a power of two lands on an equal value.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import default_rng

from ..record import Mismatch, WrongElement
from .digest import DigestWeights
from .precision import Array, Precision

OperandKind = Literal["exact", "normal"]

_SEED = 20_260_101  # the same everywhere, so that every GPU is timed on the same numbers
_EXAMPLES = 4
_COPIES = 3


@dataclass(frozen=True)
class Shape:
    """A (size, inner) matrix times the transpose of another."""

    size: int
    inner: int
    period: int = 257

    @property
    def operations(self) -> int:
        return 2 * self.size**2 * self.inner

    @property
    def sample_rows(self) -> int:
        """How many rows of a product `Reference` needs to see."""
        return _COPIES * self.period


@dataclass(frozen=True)
class OperandPair:
    """The distinct rows of both operands, as stored on the GPU, and their product on the CPU."""

    kind: OperandKind
    left: Array
    right: Array
    product: Array
    tolerance: float  # how far honest rounding can move an element of the product


def make_operands(kind: OperandKind, precision: Precision, shape: Shape) -> OperandPair:
    random = default_rng(_SEED)
    size = (2, shape.period, shape.inner)
    values: Array
    if kind == "exact":
        limit = precision.exact_limit
        values, tolerance = random.integers(-limit, limit + 1, size, dtype=np.int32), 0.0
    else:
        wide = precision.result is np.float64
        values = random.standard_normal(size) if wide else random.standard_normal(size, np.float32)
        values *= precision.spread
        tolerance = shape.inner * precision.epsilon * math.sqrt(shape.inner)
    left, right = (precision.encode(operand) for operand in values)
    product = precision.decode(left) @ precision.decode(right).T
    return OperandPair(kind, left, right, product, tolerance)


class Reference:
    """The bits that every product of one operand pair must have.

    Exact operands have one right answer, the CPU's. Normal operands leave the last bits to the
    GPU's rounding: those come from `sample`, the first rows of a product, but only where most
    copies of an element agree and lie within rounding of the CPU's answer.
    """

    def __init__(
        self, pair: OperandPair, precision: Precision, weights: DigestWeights, sample: Array
    ) -> None:
        self._kind = pair.kind
        self._block = pair.product.astype(precision.result)
        if pair.tolerance:
            rounded = _majority_block(sample, len(pair.product))
            if precision.fills_mantissa:
                rounded = _with_stuck_bits_from(self._block, rounded)
            with np.errstate(invalid="ignore"):
                plausible = np.abs(rounded - pair.product) <= pair.tolerance
            self._block[plausible] = rounded[plausible]
        self.digests = weights.digests_of_repeated(self._block)  # by rotation

    def compare(self, found: Array, rotation: int, number: int, slot: int) -> Mismatch:
        """Say how a product differs from what it should be."""
        size, period = len(found), len(self._block)
        columns = _bits(self._block)[:, np.arange(size) % period]
        expected = columns[(np.arange(size) + rotation) % period]
        difference = expected ^ _bits(found)
        differs = difference != 0
        mask = int(np.bitwise_or.reduce(difference, axis=None))

        def element(row: int, column: int) -> WrongElement:
            offset = slot * found.nbytes + (row * size + column) * found.itemsize
            digits = 2 + 2 * found.itemsize
            wanted, got = int(expected[row, column]), int(_bits(found)[row, column])
            return WrongElement(row, column, offset, f"{wanted:#0{digits}x}", f"{got:#0{digits}x}")

        return Mismatch(
            result=number,
            operands=self._kind,
            elements=int(np.count_nonzero(differs)),
            nans=int(np.count_nonzero(np.isnan(found))),
            bits=tuple(bit for bit in range(mask.bit_length()) if mask >> bit & 1),
            examples=tuple(element(*place) for place in _first_and_last(differs)),
        )


def _bits(matrix: Array) -> Array:
    return matrix.view(f"u{matrix.itemsize}")


def _majority_block(sample: Array, period: int) -> Array:
    """Vote among copies on the diagonal, which share no row, no column and hardly a tile."""
    a, b, c = (
        _bits(sample)[start : start + period, start : start + period]
        for start in range(0, _COPIES * period, period)
    )
    voted: Array = (a & b) | (a & c) | (b & c)
    return voted.view(sample.dtype)


def _with_stuck_bits_from(trusted: Array, rounded: Array) -> Array:
    """A low bit that never changes is no rounding, and small integers would not show it."""
    bits = _bits(rounded)
    stuck = ~np.bitwise_or.reduce(bits ^ bits[0, 0], axis=None)
    mended: Array = (bits & ~stuck) | (_bits(trusted) & stuck)
    return mended.view(rounded.dtype)


def _first_and_last(differs: Array) -> list[tuple[int, int]]:
    rows = np.flatnonzero(differs.any(axis=1)).tolist()
    places = [
        (row, column)
        for row in sorted({*rows[:_EXAMPLES], *rows[-1:]})
        for column in np.flatnonzero(differs[row]).tolist()
    ]
    return places[:_EXAMPLES] + places[_EXAMPLES:][-1:]
