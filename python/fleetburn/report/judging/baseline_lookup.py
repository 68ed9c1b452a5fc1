"""Finds the records of a baseline with which each host of a run must be compared."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ...errors import FormatError
from ...store import codec
from ...store.records import MAX_RECORD_BYTES
from ...store.sources import RecordSource
from ...system.files import read_start
from ..reading import BaselineSources

# This works for every record format. It cannot match inside a string, whose quotes are escaped.
_UUID = re.compile(rb'"uuid":\s*("(?:[^"\\]|\\.){0,6000}")')
_MAX_UUIDS = 64
_PCI_ID = re.compile(rb'"pci_id":\s*"(\w{1,8})"')
_ENOUGH_VOTERS = 9  # hosts of one model; a retest of one host must not parse a whole fleet


def find_baselines(
    run: Sequence[RecordSource], baseline: Mapping[str, RecordSource]
) -> tuple[dict[str, BaselineSources], int]:
    """Return the baseline records for each record's path, and the number that match no host.

    `baseline` is keyed by file name. All of it is scanned only if a GPU is new to its host.
    """
    names = [Path(source.path).name for source in run]
    now = [_scan_uuids(source) for source in run]
    then = {name: _scan_uuids(baseline[name]) for name in names if name in baseline}
    if any({*uuids} - {*then.get(name, ())} for name, uuids in zip(names, now, strict=True)):
        then |= {name: _scan_uuids(each) for name, each in baseline.items() if name not in then}
    files_with: dict[str, list[str]] = defaultdict(list)  # by UUID
    for name, uuids in then.items():
        for uuid in uuids:
            files_with[uuid].append(name)
    counts = Counter(uuid for uuids in now for uuid in uuids)
    hosts = {u: s.host for s, uuids in zip(run, now, strict=True) for u in uuids if counts[u] == 1}

    sources, used = {}, set()
    for source, name, uuids in zip(run, names, now, strict=True):
        had = Counter(then.get(name, ()))
        duplicates = {u for u in uuids if counts[u] > 1 or (had[u] or len(files_with[u])) > 1}
        origins = Counter(
            name if had[uuid] else files_with[uuid][0]
            for uuid in uuids
            if files_with[uuid] and uuid not in duplicates
        )
        own = _own_record(name, len(uuids), origins, then)
        used.add(own)
        others = tuple(baseline[origin] for origin in origins if origin != own)
        moved = {u: hosts[u] for u in then.get(own, ()) if u in hosts and u not in uuids}
        sources[source.path] = BaselineSources(
            baseline.get(own), others, tuple(sorted(duplicates)), moved
        )
    unmatched = [each for name, each in baseline.items() if name not in used]
    if unmatched:
        for path, voters in _voters(run, unmatched).items():
            others = tuple(dict.fromkeys((*sources[path].others, *voters)))
            sources[path] = replace(sources[path], others=others)
    return sources, len(unmatched)


def sources_with(
    uuids: Collection[str], file: str, baseline: Mapping[str, RecordSource]
) -> list[RecordSource]:
    """Return the baseline records that have these GPUs. The one in `file` is the likeliest."""
    missing, found = {*uuids}, []
    for name in sorted(baseline, key=lambda name: name != file):
        if missing and (own := missing.intersection(_scan_uuids(baseline[name]))):
            missing -= own
            found.append(baseline[name])
    return found


def _voters(
    run: Sequence[RecordSource], unmatched: Iterable[RecordSource]
) -> dict[str, list[RecordSource]]:
    """Choose more of the baseline's hosts to vote on its checksums, where the run has too few.

    The vote is fleet-wide, so each is read only once, under the path of a host with its model.
    """
    paths: dict[bytes, list[str]] = defaultdict(list)
    for source in run:
        for model in _scan_models(source):
            paths[model].append(source.path)
    wanted = +Counter({model: _ENOUGH_VOTERS - len(each) for model, each in paths.items()})
    voters: dict[str, list[RecordSource]] = defaultdict(list)
    for source in unmatched:
        if not wanted:
            break
        if models := _scan_models(source) & wanted.keys():
            voters[paths[min(models)][0]].append(source)
            wanted -= Counter(models)
    return voters


def _scan_models(source: RecordSource) -> set[bytes]:
    try:
        return set(_PCI_ID.findall(read_start(Path(source.path), MAX_RECORD_BYTES)))
    except (OSError, FormatError):
        return set()


def _own_record(name: str, gpus: int, origins: Counter[str], then: Mapping[str, list[str]]) -> str:
    """Return the host's file name in the baseline. Most of its GPUs identify a renamed host."""
    for origin, count in origins.most_common(1):
        if 2 * count > gpus and (name not in then or 2 * count >= len(then[origin])):
            return origin
    return name


def _scan_uuids(source: RecordSource) -> list[str]:
    """Return a record's UUIDs without parsing it. A damaged one is reported when it is parsed."""
    try:
        content = read_start(Path(source.path), MAX_RECORD_BYTES)
        return [codec.parse_json(text) for text in _UUID.findall(content)[:_MAX_UUIDS]]
    except (OSError, FormatError):
        return []
