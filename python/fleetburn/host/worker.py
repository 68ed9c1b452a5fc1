"""The process that loads one GPU. Whatever becomes of it, the others go on."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable

from .. import codec
from ..hardware import HardwareError
from ..record import Problem
from ..stages.registry import prepare_stage
from .backends import open_device
from .protocol import GO, Assignment, Done, Failed, Message, Ready

_FLIP_AT = 0.5  # of the first stage


class _Commands:
    def __init__(self) -> None:
        self.go = threading.Semaphore(0)
        self.stop = threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        for line in sys.stdin:
            if line.strip() == GO:
                self.go.release()
            else:
                self.stop.set()
        os._exit(0)  # the supervisor is done with us, or dead: no load outlives it


def main() -> None:
    # Only the supervisor ends the load, so that a signal to every process is no crash.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    channel = os.fdopen(os.dup(1), "w", encoding="utf-8")
    os.dup2(2, 1)  # what a library prints must not break the protocol

    def send(message: Message) -> None:
        print(codec.dumps(message), file=channel, flush=True)

    assignment = codec.loads(Assignment, sys.stdin.readline())
    try:
        _work(assignment, _Commands(), send)
    except HardwareError as error:
        send(Failed(error.problem))
    except Exception as error:  # noqa: BLE001 - a fault of ours or of a library, not of the GPU
        place = traceback.extract_tb(error.__traceback__)[-1]
        detail = f"the worker failed with {error!r} in {place.filename}, line {place.lineno}"
        send(Failed(Problem("not_run", detail)))
    # Not returning keeps the CUDA context, and the link's speed, until the last readings are in.
    threading.Event().wait()


def _work(assignment: Assignment, commands: _Commands, send: Callable[[Message], None]) -> None:
    plan = assignment.plan
    flip_wanted = plan.flip_bit == assignment.gpu.index
    with open_device(assignment) as device:
        for spec in plan.stages:
            stage = prepare_stage(spec, device)
            send(Ready(stage.workload))
            commands.go.acquire()
            loaded_s = 0.0
            for work in stage.run(commands.stop.is_set):
                send(work)
                loaded_s += work.seconds
                if flip_wanted and loaded_s >= _FLIP_AT * spec.duration_s:
                    flip_wanted = False
                    stage.plant_fault()
            stage.close()
            send(Done())
