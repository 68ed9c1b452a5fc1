"""Writes files atomically, and reads the system's own files."""

import os
from collections.abc import Iterable
from pathlib import Path


def write_atomically(path: Path, content: str | bytes | Iterable[str]) -> None:
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            for part in [content] if isinstance(content, str | bytes) else content:
                file.write(part.encode(errors="replace") if isinstance(part, str) else part)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        error.filename = str(path)  # a failed write names no file
        raise
    finally:
        partial.unlink(missing_ok=True)


def read_start(path: Path, most_bytes: int) -> bytes:
    with path.open("rb") as file:
        return file.read(min(path.stat().st_size, most_bytes))


def read_fact(path: Path) -> str:
    """Return the text of a file in /sys, /proc or /etc, or "" if it cannot be read."""
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""
