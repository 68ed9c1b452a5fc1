"""Chooses the hosts of an earlier run that serve as peers for retested hosts."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from ..model.finding import Advice, Finding, HostFinding
from .examined import Examined

_ADVICE = Advice(
    "retest", "Retest with the earlier run's profile and power limit, and check that run's folder."
)


def saved_peers(retested: Sequence[Examined], saved: Sequence[Examined]) -> list[Examined]:
    """Leave out a retested host's own earlier burn, matched by host name or by GPU UUID."""
    names = {each.host for each in retested}
    simulated = {each.record.simulated for each in retested}
    hosts_per_uuid = Counter(uuid for each in saved for uuid in _uuids(each))
    # A UUID that appears in several hosts does not identify a card.
    own = {uuid for each in retested for uuid in _uuids(each) if hosts_per_uuid[uuid] == 1}
    return [
        each
        for each in saved
        if each.record.gpus and each.record.simulated in simulated
        if each.host not in names and not _uuids(each) & own
    ]


def without_saved_peer(
    retested: Sequence[Examined], peers: Sequence[Examined]
) -> Iterator[HostFinding]:
    """Warn about stages with no saved peer: a host that was slow could now pass unnoticed."""
    known = {
        peer.speeds.layout.groups[place]
        for peer in peers
        for place in set(itertools.compress(peer.speeds.layout.places, peer.speeds.sound))
    }
    for each in retested:
        compared: dict[str, bool] = {}
        layout = each.speeds.layout
        for workload, place in zip(layout.workloads, layout.places, strict=True):
            if workload.unit and not (workload.is_copy or workload.is_host_wide):
                found = layout.groups[place] in known
                compared[workload.name] = found or compared.get(workload.name, False)
        if unmatched := [name for name, found in compared.items() if not found]:
            message = f"the earlier run has no usable peer for {', '.join(unmatched)}"
            yield each.host, Finding.of("not_compared", "warn", None, message, _ADVICE)


def _uuids(host: Examined) -> set[str]:
    return {gpu.identity.uuid for gpu in host.record.gpus}
