"""Judges the records in a run's folder, with its saved peers and its baseline."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..errors import UsageError
from ..model.report import Report
from ..store.run_folder import Baseline, RunFolder
from ..system.boot import this_boot
from ..verdict.judge import judge_fleet
from ..verdict.retest import saved_peers
from .baseline import Traced, trace_gpus
from .collector import without_gc
from .page.digest import HostDigest
from .reading import Reading, Request, read_all


@dataclass(frozen=True)
class Judged:
    report: Report
    digests: Mapping[str, HostDigest]  # for the page: of each host, and each saved peer


def judge_run(
    folder: RunFolder,
    limit_changes: Mapping[str, Any] | None = None,
    fleet: Path | None = None,
    baseline: Path | None = None,
) -> Report:
    """Judge a run by its own limits, except for those in `limit_changes`.

    `fleet` is a run that adds peers, and `baseline` is one that replaces the run's own baseline.
    """
    return judge_with_digests(folder, limit_changes or {}, fleet, baseline, for_page=False).report


@without_gc()
def judge_with_digests(
    folder: RunFolder,
    limit_changes: Mapping[str, Any],
    fleet: Path | None,
    baseline: Path | None,
    for_page: bool,
) -> Judged:
    """A damaged or missing record makes its host incomplete, and spares the rest."""
    limits, own = replace(folder.limits(), **limit_changes), folder.sources()
    saved = folder.peer_sources(own, fleet)
    before = Baseline.at(baseline) if baseline else folder.baseline()
    traced = trace_gpus(own, before.sources()) if before else Traced({}, 0)
    readings = read_all(Request((*own, *saved), limits, this_boot(), for_page, traced.sources))
    hosts: dict[str, Reading] = {}
    for source, reading in zip(own, readings, strict=False):
        if hosts.setdefault(reading.examined.host, reading) is not reading:
            raise UsageError(
                f"{source.path} is a second record of {reading.examined.host}; keep one"
            )
    examined = [reading.examined for reading in hosts.values()]
    others = {reading.examined.host: reading for reading in readings[len(own) :]}
    peers = saved_peers(examined, [reading.examined for reading in others.values()])
    used = {peer.host: others[peer.host] for peer in peers} | hosts
    digests = {name: reading.digest for name, reading in used.items() if reading.digest}
    report = judge_fleet(examined, limits, peers if saved else None)
    return Judged(replace(report, only_in_baseline=traced.unused), digests)
