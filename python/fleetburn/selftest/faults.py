"""Defines the selftest's faults, and the injector that applies one and remembers where."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..numerics import Array
from ..numerics.comparison import set_bits
from ..stages.context import FaultTarget, InjectedFault

_BLOCK_BYTES = 2048


@dataclass(frozen=True)
class Fault:
    name: str
    change: Callable[[Array, Array], None]  # edits a block, given the same block of the last result
    place: float  # where the block is: 0 at the start of the result, and 1 at its end
    in_operand: bool = False
    every_time: bool = False


def _flip(position: int, *bits: int) -> Callable[[Array, Array], None]:
    """Return a change that flips bits of one word. Negative bits count from its top."""

    def change(words: Array, _: Array) -> None:
        words[position] ^= sum(1 << bit % (8 * words.itemsize) for bit in bits)

    return change


def _nan(words: Array, _: Array) -> None:
    words.view(f"f{words.itemsize}")[7] = np.nan


def _stale(words: Array, earlier: Array) -> None:
    words[:] = earlier


def _swap(words: Array, _: Array) -> None:
    words[:] = np.roll(words, len(words) // 2)


FAULTS = (
    Fault("low bit", _flip(0, 0), place=0),
    Fault("high bit", _flip(-1, -1), place=1),
    Fault("several bits", _flip(5, 1, 9, 10, 20), place=0.6),
    Fault("NaN", _nan, place=0.3),
    Fault("stale block", _stale, place=0.8),
    Fault("swapped block", _swap, place=0.5),
    Fault("wrong operand", _flip(-1, -2), place=1, in_operand=True),
    Fault("same error every time", _flip(3, 2), place=0.1, every_time=True),
)


class SelftestInjector:
    def __init__(self, fault: Fault) -> None:
        self.injected: InjectedFault | None = None  # the first, if the fault is repeated
        self._fault = fault
        self._earlier: dict[int, Array] = {}  # by length, as a stage's results may have two sizes

    def operand(self, target: FaultTarget) -> None:
        if self._fault.in_operand and not self.injected:
            self._inject(target, self._read(target))

    def result(self, target: FaultTarget) -> None:
        fault = self._fault
        if fault.in_operand or (self.injected and not fault.every_time):
            return
        block = self._read(target)
        earlier, self._earlier[len(block)] = self._earlier.get(len(block)), block
        if earlier is not None or fault.every_time:
            self._inject(target, block if earlier is None else earlier)

    def _block(self, target: FaultTarget) -> tuple[int, int]:
        size = min(_BLOCK_BYTES, target.size // 8)
        return target.offset + round(self._fault.place * (target.size // size - 1)) * size, size

    def _read(self, target: FaultTarget) -> Array:
        return target.buffer.read(*self._block(target)).view(f"u{target.word_bytes}")

    def _inject(self, target: FaultTarget, earlier: Array) -> None:
        (offset, _), right = self._block(target), self._read(target)
        wrong = right.copy()
        self._fault.change(wrong, earlier)
        # Swapping halves of a solid pattern changes nothing, so wait for the next result then.
        if changed := np.flatnonzero(wrong != right).tolist():
            target.buffer.write(offset, wrong)
            self.injected = self.injected or InjectedFault(
                offset + changed[0] * target.word_bytes,
                offset + changed[-1] * target.word_bytes,
                len(changed),
                set_bits(int(np.bitwise_or.reduce(wrong ^ right))),
                target.multiprocessor,
            )
