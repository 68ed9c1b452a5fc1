"""Says what the CPU expects of each kind of work."""

from collections.abc import Callable
from functools import partial

from ...numerics import Array
from ..compute.rounds import WARP, Arithmetic, neighbours_cells
from . import lanes, numbers, tensor, traffic
from .definition import UnitsWork


def arithmetic_of(work: UnitsWork, capability: int) -> Arithmetic:
    """A newer GPU has more instructions, whose results become part of the same values."""

    def by_thread(values: Callable[[Array, int], Array], tolerance: int = 0) -> Arithmetic:
        return Arithmetic(0, values, tolerance)

    def by_warp(values: Callable[[Array, int], Array]) -> Arithmetic:
        return Arithmetic(0, values, turn=WARP)  # the lanes of a warp must stay together

    return {
        "tensor": by_warp(tensor.chains),
        "tensor-bursts": by_warp(tensor.chains),
        "tensor-mma": by_warp(tensor.chains),
        "convert": by_thread(partial(numbers.conversions, capability)),
        "half": by_thread(partial(numbers.packed_halves, capability)),
        "functions": by_thread(
            partial(numbers.functions, capability), numbers.function_ulps(capability)
        ),
        "warp": by_warp(partial(lanes.warp, capability)),
        "registers": by_thread(lanes.registers),
        "atomics": by_thread(traffic.atomics),
        "l2": by_thread(neighbours_cells),
        "bulk": by_warp(traffic.bulk),
        "cluster": by_thread(neighbours_cells),
    }[work]
