"""Holds a figure of each GPU's link against like cards in like servers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import NamedTuple

from ...model.record import GpuRecord, Record
from ..peers import usual

BY_DESIGN = "Check that the server is built that way, and declare it if it is."

_HOSTS_FOR_A_DESIGN = 3  # a slot that is alike in this many hosts was built that way


class Link(NamedTuple):
    record: Record
    gpu: GpuRecord
    value: int
    usual: int
    designed: bool  # this slot is no better in any host


def compared_links(
    records: Sequence[Record],
    figure: Callable[[GpuRecord], int | None],
    like: Callable[[Record], Hashable] = lambda _: None,
) -> Iterator[Link]:
    links = [
        (record, gpu, value, (record.server, like(record), gpu.identity.name))
        for record in records
        for gpu in record.gpus
        if (value := figure(gpu)) is not None
    ]
    by_model: dict[Hashable, Counter[int]] = defaultdict(Counter)
    by_slot: dict[Hashable, Counter[int]] = defaultdict(Counter)
    for _, gpu, value, model in links:
        by_model[model][value] += 1
        by_slot[model, gpu.identity.pci_address][value] += 1
    for record, gpu, value, model in links:
        slot = by_slot[model, gpu.identity.pci_address]
        designed = slot[value] >= _HOSTS_FOR_A_DESIGN and value == max(slot)
        yield Link(record, gpu, value, usual(by_model[model]), designed)
