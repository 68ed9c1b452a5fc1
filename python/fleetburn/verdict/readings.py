"""What the rules ask of a GPU's counters and states over a run."""

from ..record import GpuRecord


def moments(gpu: GpuRecord, name: str) -> list[float]:
    """The values that a reading had, the earliest first."""
    values = (getattr(health, name) for health in (gpu.before, gpu.under_load, gpu.after) if health)
    return [value for value in values if value is not None] + _changes(gpu, name)


def growth(gpu: GpuRecord, counter: str) -> float:
    values = moments(gpu, counter)
    return max(values) - values[0] if values else 0


def per_minute(gpu: GpuRecord, count: float) -> float:
    """A short run counts as a minute, or a single error would be a rate."""
    return count / max(1, gpu.loaded_s / 60)


def worst_minute(gpu: GpuRecord, counter: str) -> float:
    return gpu.history[counter].worst_minute if counter in gpu.history else 0


def link_states(gpu: GpuRecord, name: str) -> list[int]:
    """Under load: those that lasted, or else the one reading that there is."""
    first = getattr(gpu.under_load, name, None)
    return [int(value) for value in _changes(gpu, name) or ([] if first is None else [first])]


def _changes(gpu: GpuRecord, name: str) -> list[float]:
    return [change.value for change in gpu.history[name].changes] if name in gpu.history else []
