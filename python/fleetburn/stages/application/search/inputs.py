"""Prepares a graph and its reference depths, once per host.

This runs in a child process. SciPy holds the GIL for seconds, which would make the worker seem
hung, and if the kernel killed the worker for lack of memory, its GPU would be blamed.
"""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ....backends.device import CannotRunError
from ....errors import UsageError
from ....numerics import Array
from ....store import codec
from ....system.files import read_fact
from ....system.python_command import python_command
from ...budget import MIB
from ..shared_inputs import make_once
from . import graphs
from .graphs import Graph, GraphSize, digest_of

_REFUSED = 3  # the child's exit status when it has printed why it cannot go on
_HOST_BYTES_PER_EDGE, _HOST_BYTES_PER_VERTEX = 28, 120


@dataclass(frozen=True)
class GraphRequest:
    """A graph comes from a file, or else is generated as a road or social network."""

    file: str | None = None
    road: bool = False
    edges: int = 0

    def size(self) -> GraphSize:
        """Return an upper bound without building the graph. Raises UsageError or ImportError."""
        if self.file:
            from .matrix_market import size_of

            return size_of(_path(self.file))
        return (graphs.road_size if self.road else graphs.social_size)(self.edges)

    def graph(self) -> Graph:
        if self.file:
            from .matrix_market import read_graph

            return read_graph(_path(self.file))
        return (graphs.road if self.road else graphs.social)(self.edges)

    def __str__(self) -> str:
        return f"the graph {self.file}" if self.file else f"a graph of {self.edges:,} edges"


@dataclass(frozen=True)
class GraphSummary:
    size: GraphSize
    digest: int  # of the graph
    reached_edges: int  # in the component that is searched
    levels: int  # of the deepest search
    sources: tuple[int, ...]
    digests: tuple[int, ...]  # of the depths from each source


@dataclass(frozen=True)
class SearchInput:
    summary: GraphSummary
    graph: Graph
    depths: tuple[Array, ...]  # from each source


def search_input(request: GraphRequest, scratch: Path | None) -> SearchInput:
    """Return the input as memory maps, which outlive their files. Raises CannotRunError."""
    if scratch is None:
        with tempfile.TemporaryDirectory(prefix="fleetburn-") as own:
            return search_input(request, Path(own))
    folder = make_once(scratch, request, lambda folder: _make_in_a_process(request, folder))
    summary = codec.loads(GraphSummary, (folder / "summary").read_bytes())
    words, *depths = (
        np.memmap(folder / str(name), np.uint32, "r")
        for name in ("graph", *range(len(summary.sources)))
    )
    return SearchInput(summary, Graph(summary.size, words), tuple(depths))


def _path(file: str) -> Path:
    return Path(os.path.expanduser(file))  # noqa: PTH111 - Path's own raises for an unknown user


def _make_in_a_process(request: GraphRequest, folder: Path) -> None:
    command = python_command(sys.executable, "stages.application.search.inputs")
    with subprocess.Popen(
        [*command, codec.dumps(request), str(folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTHONIOENCODING": "utf-8"},
    ) as process:
        assert process.stdout
        last_line = process.stdout.read().decode(errors="replace").strip().rpartition("\n")[2]
        status = process.wait()
    if status == _REFUSED:
        raise CannotRunError(last_line)
    if status == -9:
        raise CannotRunError(f"{request}: its preparation was killed; memory may have run out")
    if status:
        raise CannotRunError(f"{request}: its preparation ended with status {status}: {last_line}")


def main() -> None:
    request, folder = codec.loads(GraphRequest, sys.argv[-2]), Path(sys.argv[-1])
    threading.Thread(target=_end_with_the_worker, daemon=True).start()
    _lower_priority()
    try:
        _make(request, folder)
        return
    except ImportError as error:
        reason = (
            f"SciPy does not load ({error}); burnin_runtime_applications=true or "
            "`pip install '.[applications]'` brings it"
        )
    except UsageError as error:
        reason = f"{request}: {error}"
    except MemoryError:
        reason = f"{request}: the host has too little memory for it"
    except OSError as error:
        reason = f"{request}: it could not be stored ({error}); check TMPDIR"
    print(" ".join(reason.split()), file=sys.stderr)
    sys.exit(_REFUSED)


def _end_with_the_worker() -> None:
    os.read(0, 1)
    os._exit(1)


def _lower_priority() -> None:
    """Yield CPU time and memory to the stage that is running meanwhile."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.nice(10)
            Path("/proc/self/oom_score_adj").write_text("1000")


def _make(request: GraphRequest, folder: Path) -> None:
    from .depths import searches

    _require_memory(request.size())
    graph = request.graph()
    (folder / "graph").write_bytes(graph.words.data)
    found = searches(graph)
    for number, search in enumerate(found):
        (folder / str(number)).write_bytes(search.depths.data)
    summary = GraphSummary(
        size=graph.size,
        digest=digest_of(graph.words),
        reached_edges=int(np.diff(graph.offsets)[found[0].reached].sum()) // 2,
        levels=max(search.levels for search in found),
        sources=tuple(search.source for search in found),
        digests=tuple(digest_of(search.depths) for search in found),
    )
    (folder / "summary").write_text(codec.dumps(summary), "utf-8")


def _require_memory(size: GraphSize) -> None:
    needed = _HOST_BYTES_PER_EDGE * size.edges + _HOST_BYTES_PER_VERTEX * size.vertices
    match = re.search(r"MemAvailable: *(\d+) kB", read_fact(Path("/proc/meminfo")))
    if match and needed > (available := 1024 * int(match[1])):
        raise UsageError(
            f"it needs about {needed // MIB} MiB of the host's memory, "
            f"and {available // MIB} MiB are available"
        )
