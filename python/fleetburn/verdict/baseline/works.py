"""A GPU's stages as figures, with those that a profile repeats taken together."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...model.record import GpuRecord, Record, StageResult, Workload
from ..digits import rounded
from ..rules.applications import came_to_nothing
from . import rule
from .rule import Figure

Name = tuple[str | None, int | None]  # of a probe's figure, with its size; None: the stage's rate
NOT_RUN = "did no work on the GPU"
_BY_TOLERANCE_CLASS: tuple[rule.Kind, ...] = ("rate", "copy", "noisy", "cpu_paced")


class Key(NamedTuple):
    stage: str
    settings: str
    peer: str | None  # the UUID of the GPU that it copies to


@dataclass(frozen=True)
class Work:
    workload: Workload
    planned_s: float  # of one run
    figures: dict[Name, Figure]
    flaw: str | None  # why it has none
    cpu_wait_percent: float | None = None


def works_of(record: Record, gpu: GpuRecord) -> dict[Key, Work]:
    uuids = {each.identity.index: each.identity.uuid for each in record.gpus}
    planned = [spec.duration_s for spec in record.stages]
    runs: dict[Key, list[StageResult]] = defaultdict(list)
    seconds: dict[Key, float] = {}
    for place, stage in enumerate(gpu.stages):
        workload = stage.workload
        if not stage.skipped or came_to_nothing(stage):
            peer = None if workload.peer is None else uuids.get(workload.peer, "")
            # A copy's settings are its route, which is not chosen: a driver can lose a fast one.
            key = Key(workload.name, "" if workload.is_copy else workload.settings, peer)
            runs[key].append(stage)
            seconds.setdefault(key, planned[place] if place < len(planned) else stage.loaded_s)
    return {key: _work(stages, seconds[key]) for key, stages in runs.items()}


def _work(stages: Sequence[StageResult], planned_s: float) -> Work:
    workload = stages[0].workload
    if any(stage.wrong for stage in stages):
        return Work(workload, planned_s, {}, "had wrong results")
    if all(stage.skipped for stage in stages):
        return Work(workload, planned_s, {}, NOT_RUN)
    if not (finished := [stage for stage in stages if stage.finished and not stage.skipped]):
        return Work(workload, planned_s, {}, "did not finish")
    if len(finished) == 1:
        return Work(
            workload, planned_s, dict(_figures(finished[0])), None, finished[0].cpu_wait_percent
        )
    runs: dict[Name, list[Figure]] = defaultdict(list)
    for stage in finished:
        for name, figure in _figures(stage):
            runs[name].append(figure)
    figures = {name: _typical(each) for name, each in runs.items()}
    wait = statistics.median(stage.cpu_wait_percent or 0 for stage in finished)
    return Work(workload, planned_s, figures, None, wait)


def _figures(stage: StageResult) -> Iterator[tuple[Name, Figure]]:
    workload = stage.workload
    if measured := [
        stats for stats in (stage.rate and stage.rate.stats, stage.second_rate) if stats
    ]:
        best = max(measured, key=lambda stats: stats.mean)
        kind = _BY_TOLERANCE_CLASS[workload.tolerance_class]
        yield (None, None), rule.of_rate(kind, workload.unit, best.mean, best.deviation, best.count)
    families = Counter(measure.family for measure in stage.measures)
    for measure in stage.measures:
        yield (measure.name, measure.size), rule.of_probe(measure, families[measure.family] == 1)


def _typical(runs: Sequence[Figure]) -> Figure:
    value = rounded(statistics.median(run.value for run in runs))
    error = statistics.median(run.error for run in runs)
    spread = statistics.median(run.spread for run in runs)
    return runs[0]._replace(value=value, error=error, spread=spread)
