"""The process that calls NVML. A call that never returns could keep its process from ending."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from ...backends.hardware import HardwareError, Machine
from ...errors import UsageError
from ...model.plan import Plan
from ...model.record import HostFacts, Identity, Problem
from ..backends import find_machine
from ..parent import Parent, own_fault

Method = Literal["sample", "instant_power_w", "health", "counters", "free_bytes", "cuda_order"]


@dataclass(frozen=True)
class Opening:
    plan: Plan
    host: str
    board: str | None


@dataclass(frozen=True)
class Survey:
    facts: HostFacts
    gpus: tuple[Identity, ...]
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class Request:
    gpu: int | None  # None: the machine. Each has one request open at a time
    method: Method


@dataclass(frozen=True)
class Reply:
    """The first answers the Opening, with a Survey."""

    gpu: int | None
    value: object = None
    problem: Problem | None = None
    refusal: str | None = None


def main() -> None:
    parent = Parent()
    server = _Server(parent)
    # In a thread, so that the end of the input ends this process while NVML starts.
    threading.Thread(target=server.open, args=[parent.receive(Opening)]).start()
    parent.listen(Request, server.take)


class _Server:
    def __init__(self, parent: Parent) -> None:
        self._parent = parent
        self._subjects: dict[int | None, object] = {}
        self._threads: dict[int | None, ThreadPoolExecutor] = {}  # one each: a call may block

    def open(self, opening: Opening) -> None:
        self._reply(
            None, lambda: self._survey(find_machine(opening.plan, opening.host, opening.board))
        )

    def take(self, request: Request) -> None:
        method = getattr(self._subjects[request.gpu], request.method)
        self._threads[request.gpu].submit(self._reply, request.gpu, method)

    def _survey(self, machine: Machine) -> Survey:
        self._subjects = {None: machine, **{gpu.identity.index: gpu for gpu in machine.gpus}}
        self._threads = {key: ThreadPoolExecutor(1) for key in self._subjects}
        return Survey(machine.facts, tuple(gpu.identity for gpu in machine.gpus), machine.problems)

    def _reply(self, gpu: int | None, work: Callable[[], object]) -> None:
        try:
            self._parent.send(Reply(gpu, work()))
        except UsageError as error:
            self._parent.send(Reply(gpu, refusal=str(error)))
        except HardwareError as error:
            self._parent.send(Reply(gpu, problem=error.problem))
        except Exception as error:  # noqa: BLE001 - or the silence would pass for a hang
            self._parent.send(Reply(gpu, problem=own_fault("reading NVML", error)))
