"""Inputs and references that one worker makes, and all workers of its host use."""

import hashlib
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from ...backends.device import CannotRunError


def made_once(scratch: Path, key: object, make: Callable[[Path], None]) -> Path:
    """A folder that `make` has filled. If that raised CannotRunError, it does so for all."""
    folder = scratch / hashlib.sha256(repr(key).encode()).hexdigest()[:16]
    done, refusal = folder / "done", folder / "refusal"
    if sys.platform != "linux":
        raise CannotRunError("the applications need Linux")
    import fcntl

    try:
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (done.exists() or refusal.exists()):
                shutil.rmtree(folder, ignore_errors=True)  # its maker died
                folder.mkdir()
                try:
                    make(folder)
                    done.touch()
                except CannotRunError as reason:
                    refusal.write_text(str(reason), "utf-8", "replace")
    except OSError as error:
        raise CannotRunError(f"its input was not made ({error}); TMPDIR says where") from None
    if refusal.exists():
        raise CannotRunError(refusal.read_text("utf-8"))
    return folder
