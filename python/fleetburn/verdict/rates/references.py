"""Says in the report which references each rate was held against."""

import itertools
from collections import Counter
from collections.abc import Hashable, Iterable
from dataclasses import replace

from ...model.report import HostReport, Reference
from ..columns import fields_of, with_column
from .host_rates import HostSpeeds
from .layout import Layout
from .local_check import HeldTo
from .other_settings import references_by_work

_BASELINE = 2 * HeldTo.PEERS
_BITS: dict[Reference, int] = {
    "physical": HeldTo.PHYSICAL,
    "known": HeldTo.KNOWN,
    "declared": HeldTo.DECLARED,
    "peers": HeldTo.PEERS,
    "baseline": _BASELINE,
}
_NAMES = [tuple(name for name in _BITS if bits & _BITS[name]) for bits in range(2 * _BASELINE)]

_Key = tuple[int, str, int | None]  # a rate's GPU, stage and peer


class FleetReferences:
    def __init__(self, fleet: Iterable[HostSpeeds]) -> None:
        alike = Counter((host.layout, bytes(host.sound)) for host in fleet)
        counts = Counter[Hashable]()
        for (layout, sound), hosts in alike.items():
            counts.update({work: hosts * n for work, n in _count_sound(layout, sound).items()})
        self._sound_rates = counts.copy()
        for work, others in references_by_work(layout for layout, _ in alike).items():
            self._sound_rates[work] += sum(counts[other] for other, _ in others)
        self._known: dict[tuple[Layout, bytes, bytes, bytes], dict[_Key, int]] = {}

    def added_to(self, host: HostReport, speeds: HostSpeeds) -> HostReport:
        """Fill in each rate's `references`. A repeated stage gets those that all its runs had."""
        has_rate = bytes([mean >= 0 for mean in speeds.rates[0]])  # a run without a rate has NaN
        runs = speeds.layout, bytes(speeds.sound), bytes(speeds.held_to), has_rate
        if runs not in self._known:  # healthy hosts are alike in all of these
            self._known[runs] = self._bits(*runs)
        bits = self._known[runs].copy()
        figures = host.baseline.figures if host.baseline else ()
        for name, gpu, stage, peer in fields_of(figures, "name", "gpu", "stage", "peer"):
            if name is None and (key := (gpu, stage, peer)) in bits:
                bits[key] |= _BASELINE
        names = [_NAMES[bits.get(key, 0)] for key in fields_of(host.rates, "gpu", "stage", "peer")]
        return replace(host, rates=with_column(host.rates, "references", names))

    def _bits(
        self, layout: Layout, sound: bytes, held_to: bytes, has_rate: bytes
    ) -> dict[_Key, int]:
        on_host = _count_sound(layout, sound)
        # By peer group: how many sound rates the whole fleet has, and how many this host has.
        in_fleet = [self._sound_rates[group.work] for group in layout.groups]
        own_host = [on_host[group.work] for group in layout.groups]
        is_host_wide = [example.is_host_wide for example in layout.examples]
        bits: dict[_Key, int] = {}
        entries = zip(layout.gpus, layout.workloads, layout.places, sound, held_to, strict=True)
        for gpu, work, place, is_sound, own_bits in itertools.compress(entries, has_rate):
            # The GPUs of one host share a host-wide rate, and so are not its peers.
            if in_fleet[place] > (own_host[place] if is_host_wide[place] else is_sound):
                own_bits |= HeldTo.PEERS
            key = gpu, work.name, work.peer
            bits[key] = bits.get(key, ~0) & own_bits
        return bits


def _count_sound(layout: Layout, sound: bytes) -> Counter[Hashable]:
    """Count the rates that can serve as peers, by their work."""
    counts = Counter[Hashable]()
    for place, count in Counter(itertools.compress(layout.places, sound)).items():
        counts[layout.groups[place].work] += count
    return counts
