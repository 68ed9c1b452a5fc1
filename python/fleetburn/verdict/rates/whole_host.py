"""Reports a rate that all of a host's GPUs share as the host's, and not as each GPU's."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ...model.finding import SEVERITIES, Advice, Finding, Severity
from ..by_stage import StageFinding, merge_per_gpu
from .host_rates import HostSpeeds

_KEEP_OTHERS_OFF = Advice("retest", "Keep other work off the host, and run again.")
_FIND_THE_LINK = Advice(
    "repair",
    "One slow GPU or link slows all of them. Compare the rates of links-peer, check Fabric "
    "Manager, the NVLinks, the IOMMU and ACS, and retest. Return no card on this finding alone.",
)


def merged_for_host(found: Sequence[StageFinding]) -> Iterator[Finding]:
    """Do as `merge_per_gpu` does, but give the findings of host-wide stages to the host.

    A GPU or link that is as slow in a stage of its own explains them, and they are then left out.
    """
    own = list(merge_per_gpu([each for each in found if not each.workload.is_host_wide]))
    shared = [_of_the_host(each) for each in found if each.workload.is_host_wide]
    yield from own
    for finding in merge_per_gpu(shared):
        as_bad = SEVERITIES[: SEVERITIES.index(finding.severity) + 1]
        if not any(each.code == finding.code and each.severity in as_bad for each in own):
            yield finding


def shared_by_all(found: Sequence[StageFinding], host: HostSpeeds) -> list[StageFinding]:
    """Keep only the mildest finding of a host-wide stage, and that if each of its GPUs has one.

    Each GPU brings the references of its own model and links, but the weakest sets the rate.
    """
    kept = [each for each in found if not each.workload.is_host_wide]
    worst: dict[tuple[str, str], dict[int | None, StageFinding]] = defaultdict(dict)
    for each in sorted((each for each in found if each.workload.is_host_wide), key=_mildness):
        worst[each.workload.name, each.workload.settings].setdefault(each.finding.gpu, each)
    for stage, by_gpu in worst.items():
        ran = zip(host.layout.gpus, host.layout.workloads, strict=True)
        if all(gpu in by_gpu for gpu, work in ran if (work.name, work.settings) == stage):
            kept.append(_excused(max(by_gpu.values(), key=_mildness), host))
    return kept


def _excused(each: StageFinding, host: HostSpeeds) -> StageFinding:
    if not (host.had_visitors and each.finding.code == "slow"):
        return each
    message = f"{each.finding.message}; another process used one of the GPUs, which may be why"
    severity: Severity = "incomplete" if each.finding.blocks else each.finding.severity
    return replace(each, finding=Finding.of("busy", severity, None, message, _KEEP_OTHERS_OFF))


def _mildness(each: StageFinding) -> int:
    return SEVERITIES.index(each.finding.severity)


def _of_the_host(each: StageFinding) -> StageFinding:
    finding = replace(each.finding, gpu=None)
    if finding.code == "slow":
        finding = finding.with_advice(_FIND_THE_LINK)
    return StageFinding(each.workload, finding)
