"""The process that loads one GPU. Whatever becomes of it, the others go on."""

import os
import queue
import signal
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import TextIO

from .. import codec
from ..engines import CannotRunError
from ..errors import UsageError
from ..hardware import HardwareError
from ..record import Problem
from ..stages.base import Go, Stage, Work
from .backends import open_device
from .protocol import (
    Accepted,
    Assignment,
    Done,
    Failed,
    Message,
    Prepare,
    Ready,
    Refused,
    Skipped,
    Stop,
    parse_command,
)
from .stage_supply import StageSupply

_SEND_EVERY_S = 0.1
_LONGEST_SILENCE_S = 0.5
_FEWEST_MESSAGES = 16  # of a stage


class _Commands:
    def __init__(self, lines: TextIO) -> None:
        self.waiting: queue.SimpleQueue[Prepare | Go] = queue.SimpleQueue()
        self.stop = threading.Event()
        threading.Thread(target=self._listen, args=[lines], daemon=True).start()

    def _listen(self, lines: TextIO) -> None:
        try:
            for command in map(parse_command, lines):
                if isinstance(command, Stop):
                    self.stop.set()
                else:
                    self.waiting.put(command)
        finally:
            os._exit(0)  # the supervisor is done with us, or dead: no load outlives it


def main() -> None:
    # Only the supervisor ends the load, so that a signal to every process is no crash.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    # The protocol gets descriptors of its own, where no library can print or read.
    lines = os.fdopen(os.dup(0), encoding="utf-8")
    channel = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(message: Message) -> None:
        print(codec.dumps(message), file=channel, flush=True)

    assignment = codec.loads(Assignment, lines.readline())
    try:
        _work(assignment, _Commands(lines), send)
    except UsageError as error:
        send(Refused(str(error)))
    except HardwareError as error:
        send(Failed(error.problem))
    except Exception as error:  # noqa: BLE001 - a fault of ours or of a library, not of the GPU
        place = traceback.extract_tb(error.__traceback__)[-1]
        detail = f"the worker failed with {error!r} in {place.filename}, line {place.lineno}"
        send(Failed(Problem("not_run", detail)))
    # Not returning keeps the CUDA context, and the link's speed, until the last readings are in.
    threading.Event().wait()


def _work(assignment: Assignment, commands: _Commands, send: Callable[[Message], None]) -> None:
    with open_device(assignment) as device:
        supply = StageSupply(assignment, device)
        send(Accepted())
        stage: Stage
        while True:
            match commands.waiting.get():
                case Prepare(position, peer):
                    try:
                        stage = supply.stage(position, peer)
                        send(Ready(stage.workload))
                    except CannotRunError as reason:
                        send(Skipped(str(reason)))
                case Go() as go:
                    seconds = min(_SEND_EVERY_S, go.duration_s / _FEWEST_MESSAGES)
                    for work in _gathered(stage.run(go, commands.stop.is_set), seconds):
                        send(work)
                    send(Done())


def _gathered(works: Iterable[Work], seconds: float) -> Iterator[Work]:
    """Short batches would flood the supervisor. A wrong result never waits: a crash may follow."""
    gathered, sent_at = Work(), time.monotonic()
    for work in works:
        gathered += work
        overdue = time.monotonic() - sent_at > _LONGEST_SILENCE_S  # not all work is timed
        if gathered.seconds >= seconds or gathered.mismatches or overdue:
            yield gathered
            gathered, sent_at = Work(), time.monotonic()
    yield gathered
