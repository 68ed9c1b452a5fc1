"""Works out the exact bits that every product of one operand pair must have."""

import numpy as np

from ...numerics import Array
from ...numerics.digest import DigestWeights
from .operands import COPIES, OperandPair
from .precision import Precision

_LOW_BITS = 2**14 - 1  # exact operands test the higher bits, which may be constant on a good GPU


class Reference:
    """Holds the expected product. For exact operands, that is simply the CPU's.

    With other operands, the last bits depend on the GPU's rounding. They are taken from `sample`,
    the first rows of a product, but only where most copies of an element agree and are within
    rounding error of the CPU's answer.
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
    """Take any low bit that never changes from `trusted`: it is stuck, not rounded."""
    bits = _bits(rounded)
    stuck = ~np.bitwise_or.reduce(bits ^ bits[0, 0], axis=None) & _LOW_BITS
    mended: Array = (bits & ~stuck) | (_bits(trusted) & stuck)
    return mended.view(rounded.dtype)
