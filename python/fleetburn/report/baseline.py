"""Finds the few records of a baseline that each host of a run has to be compared with."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import FormatError
from ..store import codec
from ..store.records import MAX_RECORD_BYTES
from ..store.sources import Source
from ..system.files import read_start
from .reading import BaselineSources

# In every format. No text in a record can hold this, since its quotes would be escaped.
_UUID = re.compile(rb'"uuid":\s*("(?:[^"\\]|\\.){0,6000}")')
_MOST_UUIDS = 64


@dataclass(frozen=True)
class Traced:
    sources: dict[str, BaselineSources]  # by the path of the run's record
    unused: int  # the baseline's records that are of no host in this run


def trace_gpus(run: Sequence[Source], baseline: Mapping[str, Source]) -> Traced:
    """`baseline` is by file name. All of it is searched only for a GPU that is not where it was."""
    names = [Path(source.path).name for source in run]
    now = [_uuids(source) for source in run]
    then = {name: _uuids(baseline[name]) for name in names if name in baseline}
    if any({*uuids} - {*then.get(name, ())} for name, uuids in zip(names, now, strict=True)):
        then |= {name: _uuids(source) for name, source in baseline.items() if name not in then}
    holders: dict[str, list[str]] = defaultdict(list)
    for name, uuids in then.items():
        for uuid in uuids:
            holders[uuid].append(name)
    counts = Counter(uuid for uuids in now for uuid in uuids)
    hosts = {u: s.host for s, uuids in zip(run, now, strict=True) for u in uuids if counts[u] == 1}

    sources, used = {}, set()
    for source, name, uuids in zip(run, names, now, strict=True):
        at_home = Counter(then.get(name, ()))
        shared = {u for u in uuids if counts[u] > 1 or (at_home[u] or len(holders[u])) > 1}
        homes = Counter(
            name if at_home[uuid] else holders[uuid][0]
            for uuid in uuids
            if holders[uuid] and uuid not in shared
        )
        own = _own_record(name, len(uuids), homes, then)
        used.add(own)
        sources[source.path] = BaselineSources(
            baseline.get(own),
            tuple(baseline[home] for home in homes if home != own),
            tuple(shared),
            {
                uuid: hosts[uuid]
                for uuid in then.get(own, ())
                if uuid in hosts and uuid not in uuids
            },
        )
    return Traced(sources, len(baseline.keys() - used))


def _own_record(name: str, gpus: int, homes: Counter[str], then: Mapping[str, list[str]]) -> str:
    """A host that was renamed is known by its GPUs. One card from another host does not do."""
    for home, count in homes.most_common(1):
        if 2 * count > gpus and (name not in then or 2 * count >= len(then[home])):
            return home
    return name


def _uuids(source: Source) -> list[str]:
    """Far faster than reading the record, which is done later, and tells if it is damaged."""
    try:
        content = read_start(Path(source.path), MAX_RECORD_BYTES)
        return [codec.parse_json(text) for text in _UUID.findall(content)[:_MOST_UUIDS]]
    except (OSError, FormatError):
        return []
