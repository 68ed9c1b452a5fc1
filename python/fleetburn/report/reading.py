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
from pathlib import Path
from typing import Any

from ..model.limits import Limits
from ..model.record import Boot, Record
from ..store import codec
from ..store.sources import Source, bad_record, record_from
from ..verdict.baseline.host import compare
from ..verdict.baseline.pairs import Earlier
from ..verdict.examined import Examined
from ..verdict.judge import examine
from .page.digest import HostDigest, digest

_RECORDS_A_PROCESS = 20  # fewer are read sooner than it starts
_MOST_PROCESSES = 4  # more would only wait for this one
# Not multiprocessing, which an Ansible worker may not use, and which imports a caller's script.
_BOOT = "import sys; sys.path[0] = sys.argv[1]; from fleetburn.report.reading import serve; serve()"
_LIBRARY = str(Path(__file__).parents[2])
_PACKAGE = __name__.removesuffix("report.reading")  # longer inside the collection


@dataclass(frozen=True)
class BaselineSources:
    """An `Earlier` whose records are yet to be read."""

    own: Source | None
    others: tuple[Source, ...]
    shared: tuple[str, ...]
    moved: dict[str, str]


@dataclass(frozen=True)
class Request:
    sources: tuple[Source, ...]
    limits: Limits
    boot: Boot | None
    for_page: bool
    baselines: dict[str, BaselineSources] = field(default_factory=dict)  # by a source's path


@dataclass(frozen=True)
class Reading:
    examined: Examined
    digest: HostDigest | None


def read_all(request: Request) -> Sequence[Reading]:
    """In the order of its sources."""
    sources = request.sources
    count = min(len(sources) // _RECORDS_A_PROCESS, os.cpu_count() or 1, _MOST_PROCESSES)
    if count < 2:
        return list(_readings(request))
    requests = (replace(request, sources=sources[first::count]) for first in range(count))
    with ThreadPoolExecutor(count) as threads:
        shares = list(threads.map(_read_elsewhere, requests))
    return [each for each in itertools.chain(*itertools.zip_longest(*shares)) if each]


def _readings(request: Request) -> Iterator[Reading]:
    for source in request.sources:
        baseline = request.baselines.get(source.path)
        try:
            yield _reading(record_from(source, request.boot), baseline, request)
        except (ArithmeticError, LookupError, ValueError) as error:  # for numbers beyond all sense
            bad = bad_record(source, f"it cannot be judged ({error!r})")
            yield _reading(bad, baseline, request)


def _reading(record: Record, baseline: BaselineSources | None, request: Request) -> Reading:
    examined = examine(record, request.limits)
    if baseline:
        own = record_from(baseline.own, None) if baseline.own else None
        others = [record_from(source, None) for source in baseline.others]
        earlier = Earlier(own, others, baseline.shared, baseline.moved)
        examined = replace(examined, baseline=compare(record, earlier, request.limits))
    for_page = digest(record, request.limits, examined.speeds) if request.for_page else None
    return Reading(examined, for_page)


def _read_elsewhere(request: Request) -> list[Reading]:
    command = [sys.executable, "-c", _BOOT, _LIBRARY]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe) as process:
        assert process.stdin
        assert process.stdout
        try:
            with process.stdin:
                process.stdin.write(codec.dumps(request).encode())
            return [_Unpickler(process.stdout).load() for _ in request.sources]
        except (EOFError, pickle.UnpicklingError, BrokenPipeError):
            process.stdout.close()
            how = f"ended with status {process.wait()}"
            raise ChildProcessError(f"a process that read the records {how}") from None


class _Unpickler(pickle.Unpickler):
    """For what our own process wrote, which knows the library by its short name."""

    def find_class(self, module: str, name: str) -> Any:
        if module.startswith("fleetburn."):
            module = _PACKAGE + module.removeprefix("fleetburn.")
        return super().find_class(module, name)


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback at Ctrl-C
    gc.disable()  # records have no cycles
    for reading in _readings(codec.loads(Request, sys.stdin.buffer.read())):
        pickle.dump(reading, sys.stdout.buffer, pickle.HIGHEST_PROTOCOL)
