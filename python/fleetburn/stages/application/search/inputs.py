"""A graph and SciPy's depths for it, made once for a host.

A process of its own makes them. SciPy holds the GIL for seconds, which would silence the worker,
and a worker that the kernel ended for want of memory would be blamed on its GPU.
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
from ..shared_inputs import made_once
from . import graphs
from .graphs import Graph, Size, digest_of

_REFUSED = 3  # the exit status after a reason
_HOST_BYTES_AN_EDGE, _HOST_BYTES_A_VERTEX = 28, 120


@dataclass(frozen=True)
class Origin:
    """A file, or else a kind of graph and its edges."""

    file: str | None = None
    road: bool = False
    edges: int = 0

    def size(self) -> Size:
        """At most. Quick, and raises UsageError or ImportError."""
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
class Facts:
    size: Size
    digest: int  # of the graph
    reached_edges: int  # in the component that is searched
    levels: int  # of the deepest search
    sources: tuple[int, ...]
    digests: tuple[int, ...]  # of the depths from each


@dataclass(frozen=True)
class SearchInput:
    facts: Facts
    graph: Graph
    depths: tuple[Array, ...]  # from each source


def search_input(origin: Origin, scratch: Path | None) -> SearchInput:
    """Raises CannotRunError. The arrays are maps of files, which outlast their folder."""
    if scratch is None:
        with tempfile.TemporaryDirectory(prefix="fleetburn-") as own:
            return search_input(origin, Path(own))
    folder = made_once(scratch, origin, lambda folder: _make_in_a_process(origin, folder))
    facts = codec.loads(Facts, (folder / "facts").read_bytes())
    words, *depths = (
        np.memmap(folder / str(name), np.uint32, "r")
        for name in ("graph", *range(len(facts.sources)))
    )
    return SearchInput(facts, Graph(facts.size, words), tuple(depths))


def _path(file: str) -> Path:
    return Path(os.path.expanduser(file))  # noqa: PTH111 - Path's own raises for an unknown user


def _make_in_a_process(origin: Origin, folder: Path) -> None:
    command = python_command(sys.executable, "stages.application.search.inputs")
    with subprocess.Popen(
        [*command, codec.dumps(origin), str(folder)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTHONIOENCODING": "utf-8"},
    ) as process:
        assert process.stdout
        last_words = process.stdout.read().decode(errors="replace").strip().rpartition("\n")[2]
        status = process.wait()
    if status == _REFUSED:
        raise CannotRunError(last_words)
    if status == -9:
        raise CannotRunError(f"{origin}: its preparation was killed, as when memory runs out")
    if status:
        raise CannotRunError(f"{origin}: its preparation ended with status {status}: {last_words}")


def main() -> None:
    origin, folder = codec.loads(Origin, sys.argv[-2]), Path(sys.argv[-1])
    threading.Thread(target=_end_with_the_worker, daemon=True).start()
    _give_way()
    try:
        _make(origin, folder)
        return
    except ImportError as error:
        reason = (
            f"SciPy does not load ({error}); burnin_runtime_applications=true or "
            "`pip install '.[applications]'` brings it"
        )
    except UsageError as error:
        reason = f"{origin}: {error}"
    except MemoryError:
        reason = f"{origin}: the host has too little memory for it"
    except OSError as error:
        reason = f"{origin}: it was not stored ({error}); TMPDIR says where"
    print(" ".join(reason.split()), file=sys.stderr)
    sys.exit(_REFUSED)


def _end_with_the_worker() -> None:
    os.read(0, 1)
    os._exit(1)


def _give_way() -> None:
    """To the stage that runs meanwhile, for the CPUs and for memory."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            os.nice(10)
            Path("/proc/self/oom_score_adj").write_text("1000")


def _make(origin: Origin, folder: Path) -> None:
    from .depths import searches

    _require_memory(origin.size())
    graph = origin.graph()
    (folder / "graph").write_bytes(graph.words.data)
    found = searches(graph)
    for number, search in enumerate(found):
        (folder / str(number)).write_bytes(search.depths.data)
    facts = Facts(
        size=graph.size,
        digest=digest_of(graph.words),
        reached_edges=int(np.diff(graph.offsets)[found[0].reached].sum()) // 2,
        levels=max(search.levels for search in found),
        sources=tuple(search.source for search in found),
        digests=tuple(digest_of(search.depths) for search in found),
    )
    (folder / "facts").write_text(codec.dumps(facts), "utf-8")


def _require_memory(size: Size) -> None:
    needed = _HOST_BYTES_AN_EDGE * size.edges + _HOST_BYTES_A_VERTEX * size.vertices
    match = re.search(r"MemAvailable: *(\d+) kB", read_fact(Path("/proc/meminfo")))
    if match and needed > (available := 1024 * int(match[1])):
        raise UsageError(
            f"it needs about {needed // MIB} MiB of the host's memory, "
            f"and {available // MIB} MiB are available"
        )
