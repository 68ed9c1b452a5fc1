"""Reads a graph from a Matrix Market file. Each stored entry is an edge, whatever its value."""

import contextlib
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import scipy.io

from ....errors import UsageError
from ..definition import MAX_EDGES
from .graphs import Graph, GraphSize, from_edges

_MAX_VERTICES = 1_000_000_000
_LONGEST_HEADER = 2**20  # characters
_BANNER = re.compile(r"%%?\s*matrixmarket\s+(.*)")
# SciPy would silently read the index 1.2e+01 as 1.
_NO_INDEX = re.compile(r"\n[ \t]*[0-9]+[ \t]+[0-9]+[^0-9\s].{0,40}")


@dataclass(frozen=True)
class _Header:
    size: GraphSize
    text: str  # rewritten for SciPy, with as many lines as the original


def size_of(path: Path) -> GraphSize:
    """Return an upper bound from the header. Raises UsageError, whose message omits the path."""
    with _opened(path) as file:
        return _header(file).size


def read_graph(path: Path) -> Graph:
    """Read the whole graph. Raises UsageError, whose message omits the path."""
    with _opened(path) as file:
        header = _header(file)
        matrix = scipy.io.mmread(_Stream(header.text, file), spmatrix=False)
    ends = matrix.row, matrix.col
    del matrix  # frees its values
    graph = from_edges(header.size.vertices, ends)
    if not graph.size.edges:
        raise UsageError("it has no edges: all of its entries are on the diagonal")
    return graph


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[str]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        if path.exists() and not path.is_file():
            raise UsageError("it is not a regular file")
        with opener(path, "rt", encoding="utf-8-sig", errors="replace") as file:
            yield file
    except OSError as error:
        raise UsageError(f"it cannot be read: {error.strerror or error}") from None
    except (ValueError, OverflowError, EOFError, zlib.error) as error:
        hint = "; indexes run from 1 to the size" if "out of bounds" in str(error) else ""
        raise UsageError(f"it is malformed: {str(error)[:200].rstrip('.')}{hint}") from None


def _header(file: IO[str]) -> _Header:
    lines = enumerate(_header_lines(file))
    _, first = next(((number, line) for number, line in lines if line), (0, ""))
    if not (banner := _BANNER.fullmatch(first.lower())):
        if "\0" in first or "\ufffd" in first:
            raise UsageError("it is not UTF-8 text; if it is an archive, unpack it")
        found = f"it starts with {first[:40]!a}" if first else "it is empty"
        raise UsageError(f"{found}; a graph is UTF-8 text that starts with %%MatrixMarket")
    number, counts = next(((n, line) for n, line in lines if line[:1] not in "%"), (0, ""))
    if not counts:
        raise UsageError("it ends before the line with its size")
    rest = "%\n" * (number - 1) + f"{counts}\n"
    text = f"%%MatrixMarket {banner[1]}\n{rest}"
    rows, columns, entries, layout, field, _ = scipy.io.mminfo(io.BytesIO(text.encode()))
    if layout != "coordinate":
        raise UsageError("it is a dense array; a graph needs the coordinate format")
    if rows != columns:
        raise UsageError(f"it is not square: it has {rows} rows and {columns} columns")
    if rows > _MAX_VERTICES or entries > MAX_EDGES:
        raise UsageError(
            f"it has {rows:,} vertices and {entries:,} entries; "
            f"the limits are {_MAX_VERTICES:,} and {MAX_EDGES:,}"
        )
    if rows < 1 or entries < 1:
        raise UsageError("it has no edges")
    # Call it "general", or SciPy would mirror the entries, which from_edges does anyway.
    return _Header(
        GraphSize(rows, entries), f"%%MatrixMarket matrix coordinate {field} general\n{rest}"
    )


def _header_lines(file: IO[str]) -> Iterator[str]:
    left = _LONGEST_HEADER
    while line := file.readline(left):
        yield line.strip()
        if not (left := left - len(line)):
            raise UsageError(f"its header is longer than {_LONGEST_HEADER:,} characters")


class _Stream:
    """Feeds SciPy a new header, the file's entries and a last newline, or it may crash."""

    def __init__(self, header: str, file: IO[str]) -> None:
        self._file, self._waiting, self._end = file, io.BytesIO(header.encode()), "\n"

    def read(self, size: int) -> bytes:
        if data := self._waiting.read(size):
            return data
        if not (text := self._file.read(2**20) + self._file.readline(2**20)):
            text, self._end = self._end, ""
        if "\0" in text:
            raise UsageError("it is malformed: there are zero bytes among its entries")
        if entry := _NO_INDEX.search(f"\n{text}"):
            raise UsageError(f"it is malformed: an index in {entry[0].strip()!a} is not an integer")
        self._waiting = io.BytesIO(text.encode())
        return self._waiting.read(size)
