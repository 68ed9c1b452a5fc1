"""`pcie_link`: the link under load against like cards in like servers, and its error rate."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence

from ..record import GpuRecord, Record
from .finding import RESEAT, Finding, HostFinding
from .health import growth
from .limits import Limits
from .peers import usual

_SHOWN = {"pcie_width": "x{}", "pcie_generation": "generation {}"}
_HOSTS_FOR_A_DESIGN = 3  # a slot that is alike in this many hosts was built that way
_LIMIT_GENERATION = 5  # the replay limit is for generation 5 x16, and scales with the link


def narrow_link(records: Sequence[Record], _: Limits) -> Iterator[HostFinding]:
    for reading, shown in _SHOWN.items():
        links = [
            (record, gpu, value)
            for record in records
            for gpu in record.gpus
            if (value := getattr(gpu.under_load, reading, None)) is not None
        ]
        by_model: dict[Hashable, Counter[int]] = defaultdict(Counter)
        by_slot: dict[Hashable, Counter[int]] = defaultdict(Counter)
        for record, gpu, value in links:
            by_model[_model(record, gpu)][value] += 1
            by_slot[_model(record, gpu), gpu.identity.pci_address][value] += 1
        for record, gpu, value in links:
            expected = usual(by_model[_model(record, gpu)])
            if value >= expected:
                continue
            slot = by_slot[_model(record, gpu), gpu.identity.pci_address]
            designed = slot[value] >= _HOSTS_FOR_A_DESIGN and value == max(slot)
            message = (
                f"its link ran at {shown.format(value)} under load, and like cards' at "
                f"{shown.format(expected)}{'; this slot does in every host' if designed else ''}"
            )
            advice = "Check that the server is built that way." if designed else RESEAT
            index = gpu.identity.index
            yield (
                record.host,
                Finding(
                    "pcie_link",
                    "warn" if designed else "fail",
                    index,
                    message,
                    advice,
                    value,
                    expected,
                ),
            )


def replays(gpu: GpuRecord, limits: Limits) -> Iterator[Finding]:
    link = gpu.under_load or gpu.before
    generation, width = min(link.pcie_generation or _LIMIT_GENERATION, 9), link.pcie_width or 16
    allowed = limits.pcie_replays_per_minute * 2.0 ** (generation - _LIMIT_GENERATION) * width / 16
    # A short run counts as a minute, or a single replay would be a rate.
    rate = growth(gpu, "pcie_replays") / max(1, gpu.loaded_s / 60)
    if rate > allowed:
        message = f"its link replayed {rate:.0f} packets a minute; over {allowed:.3g} fails"
        yield Finding("pcie_link", "fail", gpu.identity.index, message, RESEAT, rate, allowed)


def _model(record: Record, gpu: GpuRecord) -> Hashable:
    return record.simulated, record.facts and record.facts.server_model, gpu.identity.name
