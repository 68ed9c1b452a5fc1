"""Which hosts of a saved fleet are peers of those that were burned again."""

from collections import Counter
from collections.abc import Sequence

from .examined import Examined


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


def _uuids(host: Examined) -> set[str]:
    return {gpu.identity.uuid for gpu in host.outline.gpus}
