"""Describes how a result differs from the expected one."""

from dataclasses import replace

import numpy as np

from ..model.record import Mismatch, WrongElement
from . import Array

_EXAMPLES = 4


def set_bits(mask: int) -> tuple[int, ...]:
    return tuple(bit for bit in range(mask.bit_length()) if mask >> bit & 1)


def hexadecimal(word: int, size: int) -> str:
    return f"{word:#0{2 + 2 * size}x}"


def compare(
    expected: Array, found: Array, number: int, operands: str, base_address: int, offset: int
) -> Mismatch:
    """Compare two matrices bit by bit. `found` was read `offset` bytes after `base_address`."""
    size = found.itemsize
    wanted, got = expected.view(f"u{size}"), found.view(f"u{size}")
    differs = wanted != got

    def element(row: int, column: int) -> WrongElement:
        place = offset + (row * found.shape[1] + column) * size
        words = (hexadecimal(int(matrix[row, column]), size) for matrix in (wanted, got))
        return WrongElement(row, column, place, next(words), next(words), base_address + place)

    examples = tuple(element(*place) for place in _first_and_last(differs))
    return Mismatch(
        result=number,
        operands=operands,
        elements=int(np.count_nonzero(differs)),
        nans=int(np.count_nonzero(np.isnan(found))),
        bits=set_bits(int(np.bitwise_or.reduce(wanted ^ got, axis=None))),
        examples=examples,
        first_offset=examples[0].ring_offset if examples else None,
        last_offset=examples[-1].ring_offset if examples else None,
    )


def compare_words(expected: Array, found: Array, number: int, name: str, address: int) -> Mismatch:
    """Compare words whose rows and columns mean nothing to a reader. `expected` is broadcast."""
    mismatch = compare(np.broadcast_to(expected, found.shape), found, number, name, address, 0)
    examples = tuple(replace(each, row=None, column=None) for each in mismatch.examples)
    return replace(mismatch, examples=examples)


def _first_and_last(differs: Array) -> list[tuple[int, int]]:
    rows = np.flatnonzero(differs.any(axis=1)).tolist()
    places = [
        (row, column)
        for row in sorted({*rows[:_EXAMPLES], *rows[-1:]})
        for column in np.flatnonzero(differs[row]).tolist()
    ]
    return places[:_EXAMPLES] + places[_EXAMPLES:][-1:]
