"""Which hosts of a saved fleet are peers of those that were burned again."""

from collections import Counter
from collections.abc import Sequence

from ..record import Record


def saved_peers(retested: Sequence[Record], saved: Sequence[Record]) -> set[str]:
    """A host's own earlier burn must not vouch for it, under any name."""
    names = {record.host for record in retested}
    kinds = {record.simulated for record in retested}
    uuids = {uuid for record in retested for uuid in _uuids(record)}
    holders = Counter(uuid for record in saved for uuid in _uuids(record))
    own = {uuid for uuid in uuids if holders[uuid] == 1}  # one that many have names no card
    return {
        record.host
        for record in saved
        if record.gpus and record.simulated in kinds
        if record.host not in names and not _uuids(record) & own
    }


def _uuids(record: Record) -> set[str]:
    return {gpu.identity.uuid for gpu in record.gpus}
