"""Decides which rates are comparable with each other."""

from collections.abc import Hashable

from ...model.record import GpuRecord, Record, StageResult
from .power import power_limit_of

_LAST_GENERATION = 9

Work = tuple[Hashable, ...]  # the card, the stage and its settings
PcieLink = tuple[int | None, int | None]  # its width and generation


def is_valid(gpu: GpuRecord, stage: StageResult) -> bool:
    """Return False if the stage was wrong, was cut short, or shared its GPU with other work."""
    return stage.finished and not stage.wrong and not gpu.visits


def card_key(record: Record, gpu: GpuRecord) -> Hashable:
    return record.simulated, gpu.identity.name, gpu.identity.pci_id, power_limit_of(gpu)


def without_settings(work: Work) -> Hashable:
    """Return the card and the stage of work that is not a copy."""
    return work[:-1]


def pcie_link(gpu: GpuRecord) -> PcieLink:
    link = gpu.under_load or gpu.before
    return link.pcie_width, link.pcie_generation


def link_speed(link: PcieLink) -> float | None:
    """Return a number that is proportional to the link's speed."""
    width, generation = link
    return width * 2.0 ** min(generation, _LAST_GENERATION) if width and generation else None
