"""Turns a host's findings about single stages into few: a bad GPU is bad in most of them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..model.finding import SEVERITIES, Finding
from ..model.record import GpuRecord, StageResult, Workload

_OTHERS_NAMED = 6


@dataclass(frozen=True)
class StageFinding:
    workload: Workload
    finding: Finding


def subject(gpu: GpuRecord, stage: StageResult) -> str:
    return label(gpu.identity.index, stage.workload)


def one_for_each_gpu(found: Sequence[StageFinding]) -> Iterator[Finding]:
    """For each GPU and code, the worst finding, which names the other stages."""
    blamed = _Blame([each for each in found if each.finding.severity != "info"])
    groups: dict[tuple[int | None, str], list[tuple[Finding, str]]] = defaultdict(list)
    for each in found:
        finding = each.finding if each.finding.severity == "info" else blamed.of(each)
        groups[finding.gpu, finding.code].append((finding, label(each.finding.gpu, each.workload)))
    for group in groups.values():
        worst, own_label = min(group, key=lambda pair: SEVERITIES.index(pair[0].severity))
        others = [name for name in dict.fromkeys(name for _, name in group) if name != own_label]
        yield replace(worst, message=worst.message + _also(others))


def _also(labels: list[str]) -> str:
    named, more = ", ".join(labels[:_OTHERS_NAMED]), len(labels) - _OTHERS_NAMED
    return f". Also: {named}" * bool(labels) + f" and {more} more" * (more > 0)


def label(gpu: int | None, workload: Workload) -> str:
    if workload.peer is None:
        return workload.name
    return f"{workload.name} from GPU {gpu} to GPU {workload.peer}"


class _Blame:
    """A copy has two ends. One bad GPU must not fail all that copy to it."""

    def __init__(self, found: Sequence[StageFinding]) -> None:
        # How much speaks against each GPU: its bad partners, and None for a fault of its own.
        self._against: dict[int | None, set[int | None]] = defaultdict(set)
        for each in found:
            self._against[each.finding.gpu].add(each.workload.peer)
            self._against[each.workload.peer].add(each.finding.gpu)

    def of(self, each: StageFinding) -> Finding:
        source, peer = each.finding.gpu, each.workload.peer
        if peer is not None and len(self._against[peer]) > len(self._against[source]):
            return replace(each.finding, gpu=peer, peer=source)
        return replace(each.finding, peer=peer)
