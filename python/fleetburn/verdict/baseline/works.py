"""Reduces a GPU's stages to measurements, and merges the runs of a repeated stage."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...model.record import GpuRecord, Measure, Record, StageResult, Workload
from ..digits import rounded
from ..rules.applications import is_unrun_application
from . import rule
from .repeats import Figures, MeasurementKey, at_their_best
from .rule import Measurement

NOT_RUN = "did no work on the GPU"
_BY_TOLERANCE_CLASS: tuple[rule.Kind, ...] = ("rate", "copy", "noisy", "cpu_paced")


class StageKey(NamedTuple):
    stage: str
    settings: str
    peer: str | None  # the UUID of the GPU that it copies to


@dataclass(frozen=True)
class StageSummary:
    workload: Workload
    planned_s: float  # of one run
    figures: dict[MeasurementKey, Measurement]
    why_unusable: str | None  # set if it has no measurements
    cpu_wait_percent: float | None = None
    repeats: tuple[Figures, ...] = ()  # of a probe that was measured again
    runs: int = 1  # how often the stage ran; several runs are merged into their medians


Summaries = Mapping[StageKey, StageSummary]


def works_of(record: Record, gpu: GpuRecord) -> Summaries:
    uuids = {each.identity.index: each.identity.uuid for each in record.gpus}
    planned = {position: spec.duration_s for position, spec in enumerate(record.stages)}
    runs: dict[StageKey, list[StageResult]] = defaultdict(list)
    seconds: dict[StageKey, float] = {}
    for position, stage in enumerate(gpu.stages):
        workload = stage.workload
        if not stage.skipped or is_unrun_application(stage):
            peer = None if workload.peer is None else uuids.get(workload.peer, "")
            # A copy's settings name its route. Ignore them, so that losing a fast route shows.
            key = StageKey(workload.name, "" if workload.is_copy else workload.settings, peer)
            runs[key].append(stage)
            seconds.setdefault(key, planned.get(position, stage.loaded_s))
    return {key: summarise(stages, seconds[key]) for key, stages in runs.items()}


def summarise(stages: Sequence[StageResult], planned_s: float) -> StageSummary:
    workload = stages[0].workload
    if any(stage.wrong for stage in stages):
        return StageSummary(workload, planned_s, {}, "had wrong results")
    if all(stage.skipped for stage in stages):
        return StageSummary(workload, planned_s, {}, NOT_RUN)
    if not (finished := [stage for stage in stages if stage.finished and not stage.skipped]):
        return StageSummary(workload, planned_s, {}, "did not finish")
    if len(finished) == 1:
        figures, wait = dict(_measurements(finished[0])), finished[0].cpu_wait_percent
        return StageSummary(workload, planned_s, figures, None, wait, _repeats(finished[0]))
    runs = [dict(_measurements(stage)) for stage in finished]
    repeats: tuple[Figures, ...] = ()
    if any(stage.remeasurements for stage in finished):
        # A repeat speaks only for its own run of the stage, since a later run may be slow for good.
        repeats = (_medians(map(at_their_best, runs, map(_repeats, finished))),)
    wait = statistics.median(stage.cpu_wait_percent or 0 for stage in finished)
    return StageSummary(workload, planned_s, _medians(runs), None, wait, repeats, len(runs))


def _repeats(stage: StageResult) -> tuple[Figures, ...]:
    if not stage.remeasurements:
        return ()
    return tuple(dict(_of_probe(each.measures)) for each in stage.remeasurements)


def _measurements(stage: StageResult) -> Iterator[tuple[MeasurementKey, Measurement]]:
    workload = stage.workload
    if measured := [each for each in (stage.rate and stage.rate.stats, stage.second_rate) if each]:
        best = max(measured, key=lambda stats: stats.mean)
        kind = _BY_TOLERANCE_CLASS[workload.tolerance_class]
        yield (None, None), rule.of_rate(kind, workload.unit, best)
    if stage.measures:
        yield from _of_probe(stage.measures)


def _of_probe(measures: Sequence[Measure]) -> Iterator[tuple[MeasurementKey, Measurement]]:
    families = Counter([measure.family for measure in measures])
    for measure in measures:
        yield (measure.name, measure.size), rule.of_probe(measure, families[measure.family] == 1)


def _medians(runs: Iterable[Figures]) -> dict[MeasurementKey, Measurement]:
    by_key: dict[MeasurementKey, list[Measurement]] = defaultdict(list)
    for figures in runs:
        for key, measurement in figures.items():
            by_key[key].append(measurement)
    return {key: _median_run(each) for key, each in by_key.items()}


def _median_run(runs: Sequence[Measurement]) -> Measurement:
    value = rounded(statistics.median(run.value for run in runs))
    error = statistics.median(run.error for run in runs)
    spread = statistics.median(run.spread for run in runs)
    best = [run.best_sixth for run in runs if run.best_sixth is not None]
    best_sixth = statistics.median(best) if best else None
    return runs[0]._replace(value=value, error=error, spread=spread, best_sixth=best_sixth)
