"""Keeps a command's work and exit status independent of what becomes of its output."""

import contextlib
import io
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any, TextIO, cast

_STDOUT, _STDERR = 1, 2


@contextlib.contextmanager
def tolerant_output() -> Iterator[None]:
    """Make printing unable to fail. Every command's entry point is decorated with this.

    A stream may be closed from the start, lose its reader (as `| tee` does at Ctrl-C), fill its
    disk, or have an encoding that lacks a letter of a host's name.
    """
    with (
        _tolerant(sys.stderr, _STDERR) as errors,
        contextlib.redirect_stderr(errors),
        _tolerant(sys.stdout, _STDOUT) as output,
        contextlib.redirect_stdout(output),
    ):
        yield


@contextlib.contextmanager
def _tolerant(stream: TextIO | None, descriptor: int) -> Iterator[TextIO]:
    if stream is None:  # it was closed, and the next file to be opened would take its descriptor
        _discard(descriptor)
        stream = open(descriptor, "w", closefd=False)  # noqa: SIM115
    elif isinstance(getattr(stream, "buffer", None), io.FileIO):
        # PYTHONUNBUFFERED gives a stream that drops the rest of a write that Ctrl-Z cuts short.
        stream = open(  # noqa: SIM115
            stream.fileno(), "w", buffering=1, encoding=stream.encoding, closefd=False
        )
    if isinstance(stream, io.TextIOWrapper):
        stream.reconfigure(errors="backslashreplace")
    tolerant = _TolerantStream(stream, descriptor)
    try:
        yield cast(TextIO, tolerant)
    finally:
        tolerant.flush()  # if Python's own last flush fails, it changes the exit status to 120


class _TolerantStream:
    """Discards all further text once a write has failed."""

    def __init__(self, stream: TextIO, descriptor: int) -> None:
        self._stream, self._descriptor = stream, descriptor

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
        except OSError as error:
            self._give_up(error)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        try:
            self._stream.flush()
        except OSError as error:
            self._give_up(error)

    def _give_up(self, error: OSError) -> None:
        _discard(self._descriptor)
        # A reader such as `head` leaves on purpose. In other cases, output that was wanted is lost.
        if self._descriptor == _STDOUT and not isinstance(error, BrokenPipeError):
            print(f"fleetburn: standard output is cut short: {error.strerror}", file=sys.stderr)


def _discard(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_WRONLY)
    if null != descriptor:
        os.dup2(null, descriptor)
        os.close(null)
    os.set_inheritable(descriptor, True)
