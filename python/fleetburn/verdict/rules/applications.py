"""Applications that came to nothing. Unlike a stage that a card lacks, they were asked for."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ...model.finding import Finding
from ...model.limits import Limits
from ...model.record import GpuRecord, Record, StageResult
from ...model.stage import StageSpec
from ...model.stage_types import is_application_name

_IDLE = "the GPU was idle throughout, so the work ran on the CPU"
_UNPROVED = "nothing shows that the GPU was used, since its utilisation was not read"
_BARELY = "the GPU was idle nearly throughout, so the work may have run on the CPU"
_LEAST_USE_PERCENT = 2
_GIVE_EXPECT = "Give the program's entry an `expect` that matches a line which names the GPU."
_ADVICE = {
    _BARELY: _GIVE_EXPECT,
    _IDLE: "Use a build for GPUs, with the arguments that turn them on, and run again.",
    _UNPROVED: _GIVE_EXPECT,
}
_REMOVE_THE_CAUSE = "Remove the cause and run again."
_SUSPECT_THE_GPU = "Other GPUs of this host ran it. Retest, and suspect this one if it repeats."


def came_to_nothing(stage: StageResult) -> bool:
    return bool(stage.skipped) and is_application_name(stage.workload.name)


def discounted(record: Record) -> Record:
    """Without the rates and digests that may not be the GPU's. Wrong results stay.

    Such a stage is marked as skipped, with the reason, if its host had not seen that itself.
    """
    places = [place for place, spec in enumerate(record.stages) if spec.is_application]
    if not places:
        return record

    def of_gpu(gpu: GpuRecord) -> GpuRecord:
        stages = list(gpu.stages)
        for place in places:
            if place < len(stages):
                stages[place] = _discounted(stages[place], record.stages[place], record.simulated)
        return replace(gpu, stages=tuple(stages))

    return replace(record, gpus=tuple(map(of_gpu, record.gpus)))


def _discounted(stage: StageResult, spec: StageSpec, simulated: bool) -> StageResult:
    reason = stage.skipped or (None if simulated else _doubt(stage, spec))
    if reason is None:
        return stage
    # One that still runs may yet come to use its GPU.
    skipped = reason if stage.finished else stage.skipped
    return replace(
        stage, skipped=skipped, rate=None, worst_sustained_rate=None, second_rate=None, ballots=()
    )


def _doubt(stage: StageResult, spec: StageSpec) -> str | None:
    used = stage.utilisation_percent
    if used and used.maximum == 0 and spec.starts_program:
        return _IDLE
    if spec.proves_gpu_use:
        return None
    if used is None:
        return _UNPROVED
    return _BARELY if used.mean < _LEAST_USE_PERCENT else None


def not_run(record: Record, _: Limits) -> Iterator[Finding]:
    """Of a discounted record. A reason that all its GPUs share is the host's."""
    stages: dict[tuple[str, int], dict[str, None]] = defaultdict(dict)
    for gpu in record.gpus:
        for stage in gpu.stages:
            if stage.skipped and came_to_nothing(stage):
                stages[stage.skipped, gpu.identity.index][stage.workload.name] = None
    gpus: dict[tuple[str, str], list[int | None]] = defaultdict(list)
    for (reason, index), names in stages.items():
        gpus[reason, ", ".join(names)].append(index)
    ran = (
        {stage.workload.name for gpu in record.gpus for stage in gpu.stages if stage.rate}
        if gpus
        else ()
    )
    for (reason, listed), indexes in gpus.items():
        others_did = len(indexes) < len(record.gpus) and listed.partition(",")[0] in ran
        advice = _SUSPECT_THE_GPU if others_did else _ADVICE.get(reason, _REMOVE_THE_CAUSE)
        for each in [None] if len(indexes) == len(record.gpus) else indexes:
            yield Finding("not_run", "incomplete", each, f"{listed}: {reason}", advice)


def misnamed_figures(record: Record, limits: Limits) -> Iterator[Finding]:
    """A stage's name follows from its input, so a typing error shows only beside the run."""
    if not limits.expected_rates:
        return
    ran = {stage.workload.name: None for gpu in record.gpus for stage in gpu.stages}
    unused = sorted(limits.expected_rates.keys() - {name.lower() for name in ran})
    lacking: dict[str, list[str]] = defaultdict(list)
    for name in ran:
        if name.lower() not in limits.expected_rates:
            lacking[name.lower().partition("-")[0]].append(name)
    for name in filter(is_application_name, unused):
        if meant := lacking.pop(name.partition("-")[0], None):
            message = (
                f"expected_rates has a figure for {name}, which this run lacks, "
                f"and none for {', '.join(meant)}"
            )
            yield Finding("not_compared", "warn", None, message, "Check the name in the limits.")
