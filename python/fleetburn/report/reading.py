"""Reads and examines a run's records one at a time, in several processes if there are many."""

import gc
import itertools
import os
import pickle
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from ..model.host_run import HostRun
from ..model.limits import Limits
from ..model.record import Boot, Record
from ..store import codec
from ..store.sources import RecordSource, bad_record, load_record
from ..system.python_command import python_command
from ..verdict.baseline.host import HostComparison, compare
from ..verdict.baseline.pairs import Earlier
from ..verdict.checks import is_check, with_load_skipped
from ..verdict.examined import Examined
from ..verdict.guard import Guard
from ..verdict.judge import examine, examine_check
from ..verdict.standing.outline import outline
from .page.host_summary import HostSummary, summarise_host

_MIN_RECORDS_PER_PROCESS = 20  # fewer take less time to read than a process takes to start
_MAX_PROCESSES = 4  # with more, the parent process is the bottleneck
_BATCH = 32  # results in one pickle, which holds what like hosts share only once
# The child imports the library as `fleetburn`. Inside the collection, its name is longer.
_PACKAGE = __name__.rpartition(".report.")[0]


@dataclass(frozen=True)
class BaselineSources:
    """Holds the fields of an `Earlier`, with the records' files in place of the records."""

    own: RecordSource | None
    others: tuple[RecordSource, ...]
    shared: tuple[str, ...]
    moved: dict[str, str]


@dataclass(frozen=True)
class ReadRequest:
    sources: tuple[RecordSource, ...]
    limits: Limits
    boot: Boot | None
    for_page: bool
    baselines: dict[str, BaselineSources] = field(default_factory=dict)  # by a source's path
    with_outlines: bool = False
    of_check: bool = False  # among a burn's records, a check's is one that has no results


@dataclass(frozen=True)
class ExaminedHost:
    examined: Examined
    summary: HostSummary | None
    outline: HostRun | None = None


def examine_all(request: ReadRequest) -> Sequence[ExaminedHost]:
    """Return a result for each of the request's sources, in their order."""
    sources = request.sources
    count = min(len(sources) // _MIN_RECORDS_PER_PROCESS, os.cpu_count() or 1, _MAX_PROCESSES)
    if count < 2:
        return list(_examine_each(request))
    requests = (replace(request, sources=sources[first::count]) for first in range(count))
    with ThreadPoolExecutor(count) as threads:
        shares = list(threads.map(_examine_in_subprocess, requests))
    return [each for each in itertools.chain(*itertools.zip_longest(*shares)) if each]


def _examine_each(request: ReadRequest) -> Iterator[ExaminedHost]:
    for source in request.sources:
        baseline = request.baselines.get(source.path)
        yield _examine_record(_load(source, request.boot), baseline, request)


def _load(source: RecordSource, boot: Boot | None) -> Record:
    try:
        return load_record(source, boot)
    except (ArithmeticError, LookupError, ValueError) as error:  # caused by absurd numbers
        return bad_record(source, f"it cannot be read ({error!r})")


def _examine_record(
    record: Record, baseline: BaselineSources | None, request: ReadRequest
) -> ExaminedHost:
    limits, guard = request.limits, Guard()
    if request.of_check and is_check(record.plan):
        examined = examine_check(record, limits)
        examined = replace(examined, report=with_load_skipped(examined.report))
    else:
        examined = examine(record, limits)
    comparison = (
        guard.attempt(compare_with_baseline, record, baseline, limits) if baseline else None
    )
    summary = None
    if request.for_page:
        summary = guard.attempt(summarise_host, record, limits, examined.speeds)
        summary = summary or Guard().extract(summarise_host, record, limits)
    host_run = (
        guard.extract(outline, record, examined.report, limits) if request.with_outlines else None
    )
    findings = (*examined.findings, *guard.findings)
    examined = replace(examined, findings=findings, baseline=comparison)
    return ExaminedHost(examined, summary, host_run)


def compare_with_baseline(
    record: Record, baseline: BaselineSources, limits: Limits
) -> HostComparison:
    own = load_record(baseline.own, None) if baseline.own else None
    others = [load_record(source, None) for source in baseline.others]
    return compare(record, Earlier(own, others, baseline.shared, baseline.moved), limits)


def _examine_in_subprocess(request: ReadRequest) -> list[ExaminedHost]:
    # multiprocessing cannot be used in an Ansible worker, and would import the caller's script.
    command = python_command(sys.executable, "report.reading")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin
        assert process.stdout
        try:
            with process.stdin:
                process.stdin.write(codec.dumps(request).encode())
            batches = range(0, len(request.sources), _BATCH)
            return [result for _ in batches for result in _Unpickler(process.stdout).load()]
        except (EOFError, pickle.UnpicklingError, BrokenPipeError):
            process.stdout.close()
            how = f"ended with status {process.wait()}"
            raise ChildProcessError(f"a process that read the records {how}") from None


class _Unpickler(pickle.Unpickler):
    """Loads the output of our own child process, and maps its module names to ours."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("fleetburn."):
            module = _PACKAGE + module.removeprefix("fleetburn")
        return super().find_class(module, name)


def main() -> None:
    """Run in the child process: read a request from stdin, and pickle the results to stdout."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback at Ctrl-C
    gc.disable()  # records have no cycles
    results = _examine_each(codec.loads(ReadRequest, sys.stdin.buffer.read()))
    # Under PYTHONUNBUFFERED, sys.stdout would drop the rest of a write that Ctrl-Z cuts short.
    with open(sys.stdout.fileno(), "wb", closefd=False) as pipe:
        while batch := list(itertools.islice(results, _BATCH)):
            pickle.dump(batch, pipe, pickle.HIGHEST_PROTOCOL)
