"""Runs a child process that calls the driver, which may hang. No method blocks for long."""

import contextlib
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from ..errors import FormatError
from ..store import codec
from ..system.files import read_fact
from ..system.python_command import python_command

_STDERR_TAIL_BYTES = 400


@dataclass(frozen=True)
class Exited:
    how: str


def _start(module: str, errors: IO[bytes]) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        python_command(sys.executable, f"agent.{module}"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=errors,
        # An idle BLAS thread spins, and every worker would start one for each core.
        env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
        # Ctrl-C must reach only the supervisor. POSIX uses the first option, Windows the second.
        start_new_session=True,
        creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
    )


class ChildProcess:
    """Runs a module's `main`. `deliver` gets each message that it sends, and then Exited."""

    def __init__(self, module: str, message_type: Any, deliver: Callable[[Any], None]) -> None:
        self._decode, self._deliver = codec.decoder(message_type), deliver
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed by the reader
        self._process = _start(module, self._errors)
        self.pid = self._process.pid
        self._disk_use = ""
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def send(self, command: object) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError, ValueError):  # it is dead, and the reader will say so
            self._process.stdin.write(f"{codec.dumps(command)}\n".encode())
            self._process.stdin.flush()

    def is_loading(self) -> bool:
        """Return True if it had major page faults since the last call, as when it loads files."""
        # Reading its command line or its maps would block if the process is stuck.
        faults = "".join(read_fact(Path(f"/proc/{self.pid}/stat")).rpartition(")")[2].split()[9:10])
        loading, self._disk_use = faults != self._disk_use, faults
        return loading

    def kill(self) -> None:
        assert self._process.stdin
        self._process.kill()
        with contextlib.suppress(OSError):
            self._process.stdin.close()

    def wait(self, timeout_s: float) -> bool:
        """Return True if it has ended. A process that is stuck in the driver cannot be killed."""
        self._reader.join(max(0.0, timeout_s))
        return not self._reader.is_alive()

    def _read(self) -> None:
        assert self._process.stdout
        with self._process.stdout as lines, self._errors:
            for line in lines:
                try:
                    self._deliver(self._decode(codec.parse_json(line)))
                except FormatError:
                    # It died in mid-line, or Python's own start-up printed something.
                    continue
            status = self._process.wait()
            self._errors.seek(max(0, self._errors.seek(0, os.SEEK_END) - _STDERR_TAIL_BYTES))
            last_line = self._errors.read().decode(errors="replace").strip().splitlines()[-1:]
        how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        self._deliver(Exited(": ".join([f"died ({how})", *last_line])))
