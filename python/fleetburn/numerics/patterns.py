"""Defines the memory test patterns. backends/nvidia/kernels/sweep.cu computes the same words."""

import random
from dataclasses import dataclass, replace

import numpy as np

from . import Array

WORD_BYTES = 8

_ONES = 2**64 - 1
# Any two bits of a word differ in at least one of these. Each is also written as its complement.
_SOLIDS = (
    0,
    0x5555555555555555,
    0x3333333333333333,
    0x0F0F0F0F0F0F0F0F,
    0x00FF00FF00FF00FF,
    0x0000FFFF0000FFFF,
    0x00000000FFFFFFFF,
)


@dataclass(frozen=True)
class Pattern:
    name: str
    multiplier: int
    addend: int
    fold: int = 0
    flip: int = 0

    def complement(self) -> "Pattern":
        return replace(self, flip=self.flip ^ _ONES)

    def words(self, places: Array) -> Array:
        words = places.astype(np.uint64) * np.uint64(self.multiplier) + np.uint64(self.addend)
        mixed: Array = words ^ (words >> 32 & np.uint64(self.fold)) ^ np.uint64(self.flip)
        return mixed


def address_pattern(address: int) -> Pattern:
    """Store each word's own address in it, which exposes two addresses that share a cell."""
    return Pattern("address", WORD_BYTES, address)


def solid_pattern(number: int) -> Pattern:
    return Pattern("moving-inversion", 0, _SOLIDS[number % len(_SOLIDS)])


def random_pattern(source: random.Random) -> Pattern:
    return Pattern("random", source.getrandbits(64) | 1, source.getrandbits(64), _ONES)
