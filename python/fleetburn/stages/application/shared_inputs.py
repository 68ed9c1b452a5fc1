"""Lets one worker make an input or a reference, which all workers of its host then share."""

import hashlib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from ...backends.device import CannotRunError


def make_once(scratch: Path, key: object, make: Callable[[Path], None]) -> Path:
    """Return a folder that `make` has filled. If it raised CannotRunError, every caller gets it."""
    folder = scratch / hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    done, refusal = folder / "done", folder / "refusal"
    if sys.platform != "linux":
        raise CannotRunError("the applications need Linux")
    import fcntl

    try:
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (done.exists() or refusal.exists()):
                shutil.rmtree(folder, ignore_errors=True)  # left by a worker that died
                folder.mkdir()
                try:
                    make(folder)
                    done.touch()
                except CannotRunError as reason:
                    refusal.write_text(str(reason), "utf-8", "replace")
    except OSError as error:
        raise CannotRunError(f"its input could not be stored ({error}); check TMPDIR") from None
    if refusal.exists():
        raise CannotRunError(refusal.read_text("utf-8"))
    return folder
