"""Defines what the searches need from a GPU. `nvidia` and `simulated` each have an `Engine`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from ....backends.device import Buffer, Timing


@dataclass(frozen=True)
class SearchDigests:
    seconds: float  # taken to compute them, by the GPU's clock
    graph: int
    results: list[int]


class SearchEngine(Protocol):
    """Searches one graph breadth first. Each method waits for its work."""

    graph: Buffer
    results: Sequence[Buffer]  # a 32-bit depth for each vertex

    def search(self, sources: Sequence[int]) -> Timing:
        """Search from each source, into the result buffer with the same index."""

    def digests(self, results: int) -> SearchDigests:
        """Compute the digests of the graph and of the first `results` results."""
