"""Decides when a GPU is so hot that its load must stop."""

from ..model.record import Identity, Problem

_SHUTDOWN_MARGIN_C = 3
_OVER_LIMIT_C = 5  # used where a card reports its operating limit, but no shutdown temperature


def too_hot(
    core_c: float | None, gpu: Identity, stop_temperature_c: float | None
) -> Problem | None:
    limits = []
    if stop_temperature_c:
        limits.append((stop_temperature_c, f"it was to stop at {stop_temperature_c:g} C"))
    if gpu.shutdown_c:
        stop_c = gpu.shutdown_c - _SHUTDOWN_MARGIN_C
        limits.append((stop_c, f"the card shuts down at {gpu.shutdown_c:g} C"))
    elif gpu.core_limit_c:
        stop_c = gpu.core_limit_c + _OVER_LIMIT_C
        limits.append((stop_c, f"the card's operating limit is {gpu.core_limit_c:g} C"))
    for stop_c, why in limits:
        if core_c is not None and core_c >= stop_c:
            return Problem("too_hot", f"the load was stopped at {core_c:g} C; {why}")
    return None
