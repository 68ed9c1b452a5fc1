"""The bits that every product of one operand pair must have."""

import numpy as np

from ...numerics import Array
from ...numerics.digest import DigestWeights
from .operands import COPIES, OperandPair
from .precision import Precision

_LOW_BITS = 2**14 - 1  # higher ones are exercised by exact operands, and may honestly be constant


class Reference:
    """Exact operands have one right answer, the CPU's.

    Others leave the last bits to the GPU's rounding: those come from `sample`, the first rows of
    a product, but only where most copies of an element agree and lie within rounding of the CPU's
    answer.
    """

    def __init__(
        self, pair: OperandPair, precision: Precision, weights: DigestWeights, sample: Array
    ) -> None:
        self._block = pair.product.astype(precision.result)
        if pair.tolerance:
            rounded = _majority_block(sample, len(pair.product))
            if precision.fills_mantissa:
                rounded = _with_stuck_bits_from(self._block, rounded)
            with np.errstate(invalid="ignore"):
                plausible = np.abs(rounded - pair.product) <= pair.tolerance
            self._block[plausible] = rounded[plausible]
        self.digests = weights.digests_of_repeated(self._block)  # by rotation

    def whole(self, size: int, rotation: int) -> Array:
        places, period = np.arange(size), len(self._block)
        return self._block[:, places % period][(places + rotation) % period]


def _bits(matrix: Array) -> Array:
    return matrix.view(f"u{matrix.itemsize}")


def _majority_block(sample: Array, period: int) -> Array:
    """Vote among copies on the diagonal, which share no row, no column and hardly a tile."""
    a, b, c = (
        _bits(sample)[start : start + period, start : start + period]
        for start in range(0, COPIES * period, period)
    )
    voted: Array = (a & b) | (a & c) | (b & c)
    return voted.view(sample.dtype)


def _with_stuck_bits_from(trusted: Array, rounded: Array) -> Array:
    """A low bit that never changes is no rounding, and small integers would not show it."""
    bits = _bits(rounded)
    stuck = ~np.bitwise_or.reduce(bits ^ bits[0, 0], axis=None) & _LOW_BITS
    mended: Array = (bits & ~stuck) | (_bits(trusted) & stuck)
    return mended.view(rounded.dtype)
