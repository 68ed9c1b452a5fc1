"""One host over time: its traces, stages and events, packed for assets/host.js."""

from collections.abc import Sequence
from typing import Any, cast

from ...model.limits import Limits
from ...model.record import GpuRecord, Record
from ..events import events, last_second
from ..wording import printable
from .packing import pack, scale_for
from .standings import variant

_SENSORS = ("core_c", "memory_c", "power_w", "sm_clock_mhz")
_MAX_EVENTS = 200
_FEW_STEPS = 8


def packed_history(record: Record, limits: Limits) -> str:
    happened = events(record)
    numbers: list[float | None] = []
    works: dict[tuple[str, str], int] = {}
    gpus = [_gpu(gpu, limits, numbers, works) for gpu in record.gpus]
    document = {
        "gpus": gpus,
        "works": list(works),
        "stages": _stage_beginnings(record),
        "end": last_second(record),
        "events": [
            {
                "at": event.at_s,
                "until": event.until_s,
                "gpu": event.gpu,
                "where": event.where,
                "what": event.what,
                "lines": list(map(printable, event.lines)),
            }
            for event in happened[:_MAX_EVENTS]
        ],
        "moreEvents": max(0, len(happened) - _MAX_EVENTS),
    }
    return pack(document, numbers)


def _gpu(
    gpu: GpuRecord, limits: Limits, numbers: list[float | None], works: dict[tuple[str, str], int]
) -> dict[str, Any]:
    """Lists each trace by its first step, step length and count. Its values go into `numbers`."""
    sensors = []
    for name in _SENSORS:
        if trace := getattr(gpu.telemetry, name):
            sensors.append((name, trace.first_step, trace.step_s, len(trace.values)))
            numbers += trace.values
    rates: list[tuple[float, ...]] = []
    # The early stages of a long burn have far finer steps than a chart of all of it can show.
    finest_s = max([stage.rate.step_s for stage in gpu.stages if stage.rate], default=0) / 2
    for position, stage in enumerate(gpu.stages):
        if trace := stage.rate:
            work = works.setdefault(variant(stage.workload), len(works))
            step_s, values, scale = trace.step_s, trace.values, scale_for(trace.stats.mean)
            if scale != 1:
                values = tuple(value and value / scale for value in values)
            if 0 < 2 * step_s <= finest_s and len(values) > _FEW_STEPS and None not in values:
                size = int(min(finest_s / step_s, len(values)))
                means = _means(cast("Sequence[float]", values), size)
                rates.append(
                    (position, work, scale, trace.first_step / size, step_s * size, len(means))
                )
                numbers += means
            else:
                rates.append((position, work, scale, trace.first_step, step_s, len(values)))
                numbers += values
    identity = gpu.identity
    return {
        "index": identity.index,
        "limits": {
            "core_c": limits.core_limit_c or identity.core_limit_c,
            "memory_c": limits.memory_limit_c or identity.memory_limit_c,
            "power_w": gpu.before.power_limit_w,
        },
        "sensors": sensors,
        "rates": rates,
    }


def _means(values: Sequence[float], size: int) -> list[float]:
    parts = [values[first : first + size] for first in range(0, len(values), size)]
    return [sum(part) / len(part) for part in parts]


def _stage_beginnings(record: Record) -> list[tuple[int, float, str]]:
    """For each stage that ran: its place in the plan, when its first GPU began it, and its name."""
    first: dict[int, tuple[int, float, str]] = {}
    for gpu in record.gpus:
        for position, stage in enumerate(gpu.stages):
            at_s = stage.began_at_s
            if at_s is not None and (position not in first or at_s < first[position][1]):
                first[position] = position, at_s, stage.workload.name
    return sorted(first.values())
