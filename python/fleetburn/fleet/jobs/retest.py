"""Finds the earlier run whose hosts a retest is compared with."""

from collections.abc import Sequence
from pathlib import Path

from ...errors import UsageError
from ...store.run_folder import FAILED_NAME, JSON_NAME, RunFolder
from ..settings import NO_RUN


def saved_fleet(
    given: str | None, limit: str | None, hosts: Sequence[str], saved: Sequence[RunFolder]
) -> Path | None:
    """Return that run's folder. `limit` is Ansible's --limit, and `saved` is newest first."""
    if given == NO_RUN:
        return None
    if given:
        if not RunFolder(path := Path(given).expanduser().absolute()).records.is_dir():
            raise UsageError(f"burnin_report_fleet: {given} is not the folder of a run")
        return path
    for pattern in (limit or "").split(","):
        listed_in = RunFolder(Path(pattern.strip()[1:]).absolute().parent)
        if pattern.strip().startswith("@") and listed_in.records.is_dir():
            return listed_in.path
    # If all the hosts failed their last run, this is a retest, however they were selected.
    last = next((run for run in saved if {*_hosts_of(run)} & {*hosts}), None)
    if last and last.peers.exists() and not (last.path / JSON_NAME).exists():
        return last.path if {*hosts} <= {*last.hosts()} else None  # a retest that was cut short
    if last and (failed := last.path / FAILED_NAME).exists():
        has_others = last.peers.exists() or len(last.hosts()) > len(hosts)
        if has_others and {*hosts} <= {*failed.read_text("utf-8", "replace").splitlines()}:
            return last.path
    return None


def _hosts_of(run: RunFolder) -> Sequence[str]:
    try:
        return run.hosts()
    except UsageError:  # a damaged earlier run must not stop this one
        return ()
