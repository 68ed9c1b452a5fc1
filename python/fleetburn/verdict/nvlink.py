"""`nvlink`: a GPU that is cut off from the NVLinks that join the others."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from ..record import Record
from .finding import RESEAT, Finding
from .limits import Limits


def cut_off(record: Record, _: Limits) -> Iterator[Finding]:
    """Where bridges join only some pairs, most copies go without, and that is no finding."""
    models = {gpu.identity.index: gpu.identity.name for gpu in record.gpus}
    by_gpu: dict[int, Counter[bool]] = defaultdict(Counter)
    by_model: dict[str, Counter[bool]] = defaultdict(Counter)
    for gpu in record.gpus:
        for workload in (stage.workload for stage in gpu.stages):
            if workload.peer is not None and models.get(workload.peer) == gpu.identity.name:
                by_gpu[gpu.identity.index][workload.over_nvlink] += 1
                by_model[gpu.identity.name][workload.over_nvlink] += 1
    for index, own in by_gpu.items():
        usual = by_model[models[index]]
        if not own[True] and usual[True] >= usual[False]:
            message = "it reached no other GPU over NVLink, though they reach each other that way"
            yield Finding("nvlink", "fail", index, message, f"Check Fabric Manager. {RESEAT}")
