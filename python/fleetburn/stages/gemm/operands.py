"""Makes operands whose full-size product the CPU knows, element for element.

Each operand repeats `period` random rows, so the product repeats one period-by-period block,
which the CPU computes in a moment. The period is a prime larger than any kernel's tile: no tile
holds a row twice, and no address fault of a power of two lands on an equal value.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.random import Generator, default_rng

from ...numerics import Array
from .precision import PRECISIONS, Precision

OperandKind = Literal["exact", "normal", "uniform"]

COPIES = 3  # how many copies of the block vote on how its elements are rounded

_UNIFORM_LIMIT = 10  # as in gpu-burn
_POOL = 2**16
_CHUNK = 2048  # columns that are multiplied at a time, so that they stay in the cache


@dataclass(frozen=True)
class Shape:
    """Describes the product of a (size, inner) matrix and the transpose of another."""

    size: int
    inner: int
    period: int = 257

    @property
    def operations(self) -> int:
        return 2 * self.size**2 * self.inner

    @property
    def sample_rows(self) -> int:
        """Return how many rows of a product `Reference` needs."""
        return COPIES * self.period

    def __str__(self) -> str:
        return f"{self.size}x{self.size}x{self.inner}"


@dataclass(frozen=True)
class OperandPair:
    """Holds the distinct rows of both operands as the GPU stores them, and the CPU's product."""

    kind: OperandKind
    left: Array
    right: Array
    product: Array
    tolerance: float  # how far rounding on a healthy GPU can move an element of the product
    checksum: int  # NumPy does not promise that a seed gives the same numbers everywhere


def make_operands(
    kind: OperandKind, precision: Precision, shape: Shape, seed: Sequence[int]
) -> OperandPair:
    random, size = default_rng(seed), (2, shape.period, shape.inner)
    # As in gpu-burn, uniform TF32 operands are stored as FP32, and the GPU rounds them.
    format_ = PRECISIONS["fp32"] if (kind, precision.name) == ("uniform", "tf32") else precision
    if format_.operand_bytes > 2:
        stored = places = format_.encode(_draw(kind, precision, random, size))
        decode = format_.decode
    else:
        # A narrow format has few values, and picking them is far quicker than making each one.
        pool = format_.encode(_draw(kind, precision, random, (min(_POOL, math.prod(size)),)))
        places = random.integers(len(pool), size=size, dtype=np.uint16)
        stored, decode = pool[places], format_.decode(pool).take

    product = np.zeros((shape.period, shape.period))
    for start in range(0, shape.inner, _CHUNK):
        left, right = decode(places[:, :, start : start + _CHUNK])
        product += left @ right.T
    typical = math.sqrt(np.mean(product**2))
    error = 0.0 if kind == "exact" else shape.inner * precision.epsilon
    return OperandPair(
        kind, stored[0], stored[1], product, typical * error, zlib.crc32(stored.data)
    )


def _draw(
    kind: OperandKind, precision: Precision, random: Generator, size: tuple[int, ...]
) -> Array:
    if kind == "exact":
        limit = precision.exact_limit
        return random.integers(-limit, limit + 1, size, dtype=np.int32)
    if kind == "uniform":
        return random.uniform(0, _UNIFORM_LIMIT, size)
    return random.normal(0, precision.spread, size)
