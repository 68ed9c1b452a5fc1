"""Which rates are each other's peers."""

from collections.abc import Hashable, Iterator

from ...model.record import GpuRecord, Record, StageResult


def is_sound(gpu: GpuRecord, stage: StageResult) -> bool:
    """Work that is wrong, shared or cut short sets no standard for others."""
    return stage.finished and not stage.wrong and not gpu.visits


def card_of(record: Record, gpu: GpuRecord) -> Hashable:
    return record.simulated, gpu.identity.name, gpu.identity.pci_id, gpu.before.power_limit_w


def grouped_stages(
    record: Record, gpu: GpuRecord
) -> Iterator[tuple[StageResult, tuple[int, ...], Hashable, Hashable]]:
    """Each with its ends, and what it shares with its peers: on its host, and in the fleet."""
    identity, facts = gpu.identity, record.facts
    index, server = identity.index, facts and facts.server_model
    card = card_of(record, gpu)
    slots = {other.identity.index: _slot(other) for other in record.gpus}
    occurrences: dict[Hashable, int] = {}
    for stage in gpu.stages:
        workload = stage.workload
        name, peer, settings = workload.name, workload.peer, workload.settings
        # By occurrence, since hosts with more GPUs have more stages.
        occurrences[name, peer] = occurrence = occurrences.get((name, peer), 0) + 1
        ends = (index,) if peer is None else (index, peer)
        alike = (card, name, occurrence, settings)
        if not workload.is_copy:
            yield stage, ends, alike, alike
        elif peer is None:
            yield stage, ends, (alike, slots[index]), (alike, slots[index], server)
        else:
            route = None if workload.over_nvlink else (slots[index], slots.get(peer))
            # The fleet's leaves the route out, or a pair that lost its NVLink would have no peer.
            pair = (card, name, occurrence, server, facts and facts.gpu_count, index, peer)
            yield stage, ends, (alike, route), pair


def _slot(gpu: GpuRecord) -> Hashable:
    """`pcie_link` judges the differences between these."""
    link = gpu.under_load or gpu.before
    return gpu.identity.name, link.pcie_width, link.pcie_generation
