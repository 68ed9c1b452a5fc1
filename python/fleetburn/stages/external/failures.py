"""Decides whether the GPU is to blame when a program fails, and runs programs on the CPU."""

import re
import signal
from collections.abc import Generator, Sequence
from pathlib import Path

from ...backends.device import CannotRunError
from ...backends.hardware import HardwareError
from ...model.record import NO_CUDA_ERROR
from ..base import Work
from .context import ProgramContext
from .guarded import shortened
from .process import Process, TimedOutError

# These signals come from outside, as from the OOM killer. A shell reports one as 128 + its number.
_ENDED_BY_OTHERS = {status for number in (1, 2, 9, 15) for status in (-number, 128 + number)}
_OUT_OF_SPACE = re.compile(
    r"out of (memory|disk space)|insufficient memory|no space left|bad_alloc|disk quota"
    r"|memory space failed to allocate",  # Kokkos
    re.IGNORECASE,
)
# The first pattern that matches gives the cause. The first two are for GROMACS.
_CAUSES = (
    re.compile(r"\n\n((?:.+\n)+)\nFor more information and tips for troubleshooting"),
    re.compile(r"^(.*(?:can not be settled|LINCS WARNING).*)$", re.MULTILINE),
    re.compile(r"^(.*error\b.*)$", re.IGNORECASE | re.MULTILINE),
    re.compile(r"^(.*\w.*)$", re.MULTILINE),
)


def failure(process: Process, was_working: bool) -> Exception:
    """Return the error for a failed program. `was_working` means that it had run on this GPU."""
    if process.gpu_fault:
        return HardwareError("crash", f"{_describe_exit(process)}: {shortened(process.gpu_fault)}")
    out_of_space = any(map(_OUT_OF_SPACE.search, process.last_lines))
    if was_working and process.status not in _ENDED_BY_OTHERS and not out_of_space:
        return HardwareError("crash", _with_cause(process) + NO_CUDA_ERROR)
    return CannotRunError(_with_cause(process))


def run_on_cpu(
    context: ProgramContext,
    name: str,
    command: Sequence[str],
    folder: Path,
    threads: int,
    own_cpus: bool = False,
    sees_gpu: bool = False,
) -> Generator[Work, None, str]:
    """Run a program on the CPU and return its output. A failure never blames the GPU."""
    environment = context.environment(threads) | ({} if sees_gpu else {"CUDA_VISIBLE_DEVICES": ""})
    lines, cpus = [], context.cpus.own if own_cpus else ()
    with Process(name, command, folder, environment, cpus) as process:
        try:
            for event in process.follow():
                if isinstance(event, str):
                    lines.append(event)
                else:
                    yield Work()
        except TimedOutError as error:
            raise CannotRunError(str(error)) from None
    if process.status:
        raise CannotRunError(_with_cause(process))
    return "\n".join(lines)


def output_of(
    context: ProgramContext,
    name: str,
    command: Sequence[str],
    folder: Path,
    threads: int = 1,
    sees_gpu: bool = False,
) -> str:
    """Do `run_on_cpu` without yielding, for a stage's preparation, which needs no heartbeat."""
    run = run_on_cpu(context, name, command, folder, threads, sees_gpu=sees_gpu)
    try:
        while True:
            next(run)
    except StopIteration as end:
        return str(end.value)


def _describe_exit(process: Process) -> str:
    status = process.status or 0
    if not status and process.gpu_fault:
        return f"{process.name} printed"
    if status < 0:
        return f"{process.name} died ({signal.strsignal(-status)})"
    return f"{process.name} ended with exit status {status}"


def _with_cause(process: Process) -> str:
    output = "\n".join(process.last_lines)
    causes = next(filter(None, (pattern.findall(output) for pattern in _CAUSES)), [])
    return ": ".join([_describe_exit(process), *map(shortened, causes[-1:])])
