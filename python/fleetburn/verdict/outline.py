"""The little of a record that the rules on counts, links and settings compare across a fleet."""

import itertools
from dataclasses import replace

from ..model.record import GpuRecord, Record, Telemetry

_NO_TELEMETRY = Telemetry(0, None, None, None, None, None, None)


def outline(record: Record) -> Record:
    """Its facts, what was declared, and each GPU's identity, counters and visitors."""
    return replace(
        record,
        plan=record.plan and replace(record.plan, stages=(), simulation=None),
        gpus=tuple(map(_of_gpu, record.gpus)),
        problems=(),
        fitted_stages=None,
        kernel_log=None,
    )


def _of_gpu(gpu: GpuRecord) -> GpuRecord:
    # One unfinished stage stays, to tell that its last link reading is not of a load.
    unfinished = itertools.islice((stage for stage in gpu.stages if not stage.finished), 1)
    return replace(gpu, telemetry=_NO_TELEMETRY, xids=None, stages=tuple(unfinished))
