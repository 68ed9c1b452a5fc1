"""Judges the records in a run's folder, with its saved peers and its baseline."""

import contextlib
import gc
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...errors import UsageError
from ...model.report import Report
from ...store.run_folder import Baseline, RunFolder
from ...system.boot import this_boot
from ...verdict.judge import judge_fleet
from ...verdict.retest import saved_peers
from ..page.host_summary import HostSummary
from ..reading import ExaminedHost, ReadRequest, examine_all
from .baseline_lookup import find_baselines


@contextlib.contextmanager
def without_gc() -> Iterator[None]:
    """Pause the cycle collector, which would scan a fleet's millions of objects again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


def judge_run(
    folder: RunFolder,
    limit_changes: Mapping[str, Any] | None = None,
    fleet: Path | None = None,
    baseline: Path | None = None,
) -> Report:
    """Judge a run by its own limits, except for those in `limit_changes`.

    `fleet` is a run that adds peers, and `baseline` is one that replaces the run's own baseline.
    """
    return judge_and_summarise(folder, limit_changes or {}, fleet, baseline, for_page=False)[0]


@without_gc()
def judge_and_summarise(
    folder: RunFolder,
    limit_changes: Mapping[str, Any],
    fleet: Path | None,
    baseline: Path | None,
    for_page: bool,
) -> tuple[Report, dict[str, HostSummary]]:
    """Return the report and, if `for_page`, a summary of each host and saved peer."""
    limits, own = replace(folder.limits(), **limit_changes), folder.sources()
    saved = folder.peer_sources(own, fleet)
    before = Baseline.at(baseline) if baseline else folder.baseline()
    baselines, only_in_baseline = find_baselines(own, before.sources()) if before else ({}, 0)
    results = examine_all(ReadRequest((*own, *saved), limits, this_boot(), for_page, baselines))
    hosts: dict[str, ExaminedHost] = {}
    for source, result in zip(own, results, strict=False):
        if hosts.setdefault(name := result.examined.host, result) is not result:
            raise UsageError(f"{source.path} is a second record of {name}; keep only one")
    examined = [result.examined for result in hosts.values()]
    others = {result.examined.host: result for result in results[len(own) :]}
    peers = saved_peers(examined, [result.examined for result in others.values()])
    used = {peer.host: others[peer.host] for peer in peers} | hosts
    summaries = {name: result.summary for name, result in used.items() if result.summary}
    report = judge_fleet(examined, limits, peers if saved else None)
    return replace(report, only_in_baseline=only_in_baseline), summaries
