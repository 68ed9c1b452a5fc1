"""Defines what the stage needs from a GPU. `nvidia` and `simulated` each have an `Engine`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ...backends.device import Buffer, Timing
from .operands import OperandPair


@dataclass(frozen=True)
class Product:
    number: int
    slot: int  # in the ring buffer
    pair: int  # which operand pair
    rotation: int  # of the left operand's rows


class GemmEngine(Protocol):
    """Multiplies operand pairs into a ring of result slots, and digests the slots."""

    ring: Buffer
    library: str
    algorithm: str

    def store(self, place: int, pair: OperandPair) -> Buffer:
        """Upload a pair while nothing is queued, and return the buffer of its right operand."""

    def submit(self, products: Sequence[Product], digest_slots: Sequence[int]) -> None:
        """Queue the products and the digests, which run concurrently."""

    def collect(self) -> tuple[Timing, list[int]]: ...
