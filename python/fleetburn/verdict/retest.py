"""Which hosts of a saved fleet are peers of those that were burned again."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

from ..model.finding import Finding, HostFinding
from .examined import Examined

_ADVICE = "Retest with the saved fleet's profile and power limit, and check that run's folder."


def saved_peers(retested: Sequence[Examined], saved: Sequence[Examined]) -> list[Examined]:
    """A host's own earlier burn must not vouch for it, under any name."""
    names = {each.host for each in retested}
    kinds = {each.outline.simulated for each in retested}
    holders = Counter(uuid for each in saved for uuid in _uuids(each))
    # A UUID that several hosts have names no card.
    own = {uuid for each in retested for uuid in _uuids(each) if holders[uuid] == 1}
    return [
        each
        for each in saved
        if each.outline.gpus and each.outline.simulated in kinds
        if each.host not in names and not _uuids(each) & own
    ]


def without_saved_peer(
    retested: Sequence[Examined], peers: Sequence[Examined]
) -> Iterator[HostFinding]:
    """A host that failed against its fleet must not pass in silence because that is of no use."""
    known = {
        peer.speeds.groups[place]
        for peer in peers
        for place in set(itertools.compress(peer.speeds.places, peer.speeds.sound))
    }
    for each in retested:
        compared: dict[str, bool] = {}
        for workload, place in zip(each.speeds.workloads, each.speeds.places, strict=True):
            if workload.unit and not workload.is_copy:
                found = each.speeds.groups[place] in known
                compared[workload.name] = found or compared.get(workload.name, False)
        if alone := [name for name, found in compared.items() if not found]:
            message = f"no readable record of the saved fleet has the same {', '.join(alone)}"
            yield each.host, Finding("not_compared", "warn", None, message, _ADVICE)


def _uuids(host: Examined) -> set[str]:
    return {gpu.identity.uuid for gpu in host.outline.gpus}
