"""Computes on the CPU what each thread of compute.cu must produce in one round."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...numerics import Array
from .definition import ComputeWork
from .fma import fma32, fma64

_CHAINS = 8
_SPECIAL_FUNCTIONS: tuple[Callable[[Array], Array], ...] = (
    np.sin,
    np.exp2,
    lambda x: np.log2(4 * x),
    np.reciprocal,
    lambda x: 1 / np.sqrt(x),
)
_SPECIAL_ULPS = 16  # the sine may be off by 12 units in the last place, and the others by 2


@dataclass(frozen=True)
class Arithmetic:
    per_step: float  # one thread's work per step, as `ComputeSpec.rate_unit` counts it
    values: Callable[[Array, int], Array]  # takes the threads' seeds, and the steps per round
    tolerance_per_step: int = 0  # how far a healthy GPU's value may lie from the CPU's


class _Random:
    def __init__(self, seeds: Array) -> None:
        self._state = seeds

    def word(self) -> Array:
        self._state = self._state * np.uint32(747796405) + np.uint32(2891336453)
        return self._state

    def single(self) -> Array:
        return (np.uint32(0x3F800000) | self.word() >> 9).view(np.float32)

    def double(self) -> Array:
        high = (np.uint32(0x3FF00000) | self.word() >> 12).astype(np.uint64)
        number: Array = high << 32 | self.word()
        return number.view(np.float64)


def _chains(draw: Callable[[], Array]) -> tuple[Array, Array]:
    drawn = np.array([draw() for _ in range(2 * _CHAINS)])
    return drawn[0::2], drawn[1::2]


def _rotated(words: Array) -> Array:
    rotated: Array = words << 13 | words >> 19
    return rotated


def _fold(*rows: Array) -> Array:
    value = np.zeros(len(rows[0]), np.uint32)
    for row in rows:
        for words in np.ascontiguousarray(row).view(np.uint32).reshape(len(row), -1).T:
            value = _rotated(value) * np.uint32(0x9E3779B1) + words
    return value


def _fold_chains(x: Array, y: Array) -> Array:
    return _fold(*(row for pair in zip(x, y, strict=True) for row in pair))


def _oscillate(
    draw: Callable[[], Array], fma: Callable[[Array, Array, Array], Array], steps: int
) -> Array:
    factor = draw()
    x, y = _chains(draw)
    for _ in range(steps):
        y = fma(factor, x, -y)
        x = fma(factor, y, -x)
    return _fold_chains(x, y)


def _integer(seeds: Array, steps: int) -> Array:
    random = _Random(seeds)
    factor = random.word() | np.uint32(1)
    x, y = _chains(random.word)
    for _ in range(steps):
        x = x * factor + y
        y = _rotated(y) ^ x
    return _fold_chains(x, y)


def _special(seeds: Array, steps: int) -> Array:
    random = _Random(seeds)
    x = np.array([random.single() for _ in range(steps)], np.float64)
    results = np.concatenate([function(x) for function in _SPECIAL_FUNCTIONS])
    bits = results.astype(np.float32).view(np.uint32)
    value: Array = (bits + (bits >> 16)).sum(axis=0, dtype=np.uint32)
    return value


def _shared(seeds: Array, steps: int) -> Array:
    random = _Random(np.roll(seeds, -32))
    return _fold(*(random.word() for _ in range(4 * steps)))


_FMA_OPERATIONS = 4 * _CHAINS / 1e12
ARITHMETIC: dict[ComputeWork, Arithmetic] = {
    "fma": Arithmetic(
        _FMA_OPERATIONS, lambda s, steps: _oscillate(_Random(s).single, fma32, steps)
    ),
    "fma64": Arithmetic(
        _FMA_OPERATIONS, lambda s, steps: _oscillate(_Random(s).double, fma64, steps)
    ),
    "integer": Arithmetic(4 * _CHAINS / 1e12, _integer),
    "special": Arithmetic(
        len(_SPECIAL_FUNCTIONS) / 1e9, _special, len(_SPECIAL_FUNCTIONS) * _SPECIAL_ULPS
    ),
    "shared": Arithmetic(32 / 1e9, _shared),
}
