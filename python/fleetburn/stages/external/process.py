"""One run of a program. Neither it nor anything that it starts outlives the worker."""

import contextlib
import os
import re
import select
import subprocess
import sys
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from ...backends.device import CannotRunError
from ...system.cpus import on_cpus
from ...system.python_command import python_command
from ..base import Work
from .context import ProgramContext
from .cpu_wait import CpuWait

_TICK_S = 0.25
_LONGEST_LINE_BYTES = 2**20  # a longer one counts as several
_LAST_LINES, _KEPT_OF_A_LINE = 60, 4096
_EXIT_WAIT_S = 3.0  # one that is stuck in the driver cannot be killed
_CPU_SILENCE_S = 900.0
_MOST_CPU_THREADS = 16
# CUDA's errors for a kernel that went wrong: in its runtime's words, and by its driver's numbers.
_GPU_FAULT = re.compile(
    r"illegal memory access|illegal instruction was encountered|unspecified launch failure"
    r"|cuda.{0,80}misaligned address|uncorrectable (ECC error encountered|NVLink error detected)"
    r"|launch timed out and|hardware stack error|invalid program counter"
    r"|CUDA_ERROR_(ILLEGAL_(ADDRESS|INSTRUCTION)|LAUNCH_FAILED|ECC_UNCORRECTABLE)"
    r"|_STATUS_EXECUTION_FAILED|Cuda driver error (214|220|700|702|71[4-9])\b",
    re.IGNORECASE,
)


class TimedOutError(Exception):
    pass


class Process:
    def __init__(
        self,
        name: str,
        command: Sequence[str],
        folder: Path,
        environment: Mapping[str, str],
        cpus: Sequence[int],
        listens: bool = False,
    ) -> None:
        self.name = name
        self.last_lines: deque[str] = deque(maxlen=_LAST_LINES)
        self.silence_s = _CPU_SILENCE_S  # that it is allowed; it may be changed at any time
        self.gpu_fault: str | None = None  # the first line that tells of one
        self._unended = bytearray()
        try:
            with on_cpus({*cpus}):
                self._process = subprocess.Popen(
                    command,
                    cwd=folder,
                    env=environment,
                    stdin=subprocess.PIPE if listens else subprocess.DEVNULL,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.STDOUT,
                    bufsize=0,
                    start_new_session=True,
                )
        except OSError as error:
            raise CannotRunError(f"{command[0]} does not start: {error.strerror}") from None
        self._guard = subprocess.Popen(
            [*python_command(sys.executable, "stages.external.guard"), str(self._process.pid)],
            stdin=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._cpu_wait = CpuWait(self._process.pid)

    @classmethod
    def on_gpu(
        cls,
        context: ProgramContext,
        name: str,
        command: Sequence[str],
        folder: Path,
        more: Mapping[str, str] | None = None,
        listens: bool = False,
    ) -> "Process":
        environment = {**context.environment(context.threads), **(more or {})}
        process = cls(name, command, folder, environment, context.cpus.own, listens)
        process.silence_s = context.start_timeout_s
        return process

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        assert self._guard.stdin
        self._guard.stdin.close()
        self._guard.wait()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(_EXIT_WAIT_S)
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            pipe.close()

    @property
    def status(self) -> int | None:
        """Negative for a signal."""
        return self._process.poll()

    def prompt(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(BrokenPipeError):  # `follow` will find it ended
            self._process.stdin.write(b"\n")

    def follow(self) -> Iterator[str | Work]:
        """Its lines until it ends, and between them the time that passes. Raises TimedOutError."""
        assert self._process.stdout
        output, ticked, silent_s = self._process.stdout, time.monotonic(), 0.0
        self._cpu_wait.since_last(0)
        ticks_since_end, is_open = 0, True
        # What it started may hold its output open, or go on writing to it.
        while ticks_since_end < 8:
            ended = self.status is not None
            if is_open and select.select([output], [], [], 0 if ended else _TICK_S)[0]:
                data = os.read(output.fileno(), 2**16)
                is_open, silent_s = bool(data), 0.0
                yield from self._lines(data or b"\n")
            elif ended:
                break
            elif not is_open:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    self._process.wait(_TICK_S)
            if (passed_s := time.monotonic() - ticked) >= _TICK_S:
                ticked += passed_s
                ticks_since_end += ended
                silent_s += min(passed_s, 1.0)  # we may have been suspended ourselves
                if silent_s > self.silence_s:
                    raise TimedOutError(f"{self.name} printed nothing for {self.silence_s:.0f} s")
                yield Work(passed_s, cpu_wait_s=self._cpu_wait.since_last(passed_s))
        if self._unended:
            yield from self._lines(b"\n")
        yield Work(time.monotonic() - ticked)

    def _lines(self, data: bytes) -> Iterator[str]:
        pieces = re.split(rb"\r\n?|\n", data)
        for number, piece in enumerate(pieces, 1):
            self._unended += piece
            if number < len(pieces) or len(self._unended) > _LONGEST_LINE_BYTES:
                line = self._unended.decode(errors="replace")
                self._unended.clear()
                self.last_lines.append(line[:_KEPT_OF_A_LINE])
                if not self.gpu_fault and (fault := _GPU_FAULT.search(line)):
                    self.gpu_fault = line[max(0, fault.start() - 100) :]
                yield line


def all_threads(context: ProgramContext) -> int:
    """For work that is done once a host, while the other workers wait for it."""
    return min(_MOST_CPU_THREADS, context.cpus.all_cores) if context.real else 1
