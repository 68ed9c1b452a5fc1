"""What the stage asks of a GPU. `nvidia` and `simulated` each have an `Engine`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ...backends.device import Buffer, Timing
from .operands import OperandPair


@dataclass(frozen=True)
class Product:
    number: int
    slot: int  # of the ring
    pair: int  # which operand pair
    rotation: int  # of the left operand's rows


class GemmEngine(Protocol):
    """Multiplies operand pairs into a ring of result slots, and digests the slots."""

    ring: Buffer
    library: str
    algorithm: str

    def store(self, place: int, pair: OperandPair) -> Buffer:
        """Only while nothing is queued. Returns the right operand."""

    def submit(self, products: Sequence[Product], digest_slots: Sequence[int]) -> None:
        """The products and the digests run side by side."""

    def collect(self) -> tuple[Timing, list[int]]: ...
