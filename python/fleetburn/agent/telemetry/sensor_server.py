"""Calls NVML in a process of its own, since a hung call can keep a process from exiting."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal

from ...backends.hardware import HardwareError
from ...errors import UsageError
from ...model.plan import Plan
from ...model.record import HostFacts, Identity, Problem
from ..backends import find_machine
from ..parent import SupervisorPipe, internal_error

Method = Literal["sample", "instant_power_w", "health", "counters", "free_bytes", "cuda_order"]


@dataclass(frozen=True)
class OpenRequest:
    plan: Plan
    host: str
    state_file: str | None


@dataclass(frozen=True)
class Inventory:
    facts: HostFacts
    gpus: tuple[Identity, ...]
    problems: tuple[Problem, ...]


@dataclass(frozen=True)
class SensorRequest:
    gpu: int | None  # None: the machine. Each may have only one request outstanding
    method: Method


@dataclass(frozen=True)
class SensorReply:
    """The first reply answers the OpenRequest, and its value is the Inventory."""

    gpu: int | None
    value: object = None
    problem: Problem | None = None
    refusal: str | None = None


def main() -> None:
    parent = SupervisorPipe()
    server = _Server(parent)
    # In a thread, so that the end of the input ends this process while NVML starts.
    threading.Thread(target=server.open, args=[parent.receive(OpenRequest)]).start()
    parent.listen(SensorRequest, server.take)


class _Server:
    def __init__(self, parent: SupervisorPipe) -> None:
        self._parent = parent
        self._subjects: dict[int | None, object] = {}
        self._threads: dict[int | None, ThreadPoolExecutor] = {}  # one each: a call may block

    def open(self, opening: OpenRequest) -> None:
        self._reply(None, lambda: self._inventory(opening))

    def take(self, request: SensorRequest) -> None:
        method = getattr(self._subjects[request.gpu], request.method)
        self._threads[request.gpu].submit(self._reply, request.gpu, method)

    def _inventory(self, opening: OpenRequest) -> Inventory:
        machine = find_machine(opening.plan, opening.host, opening.state_file)
        self._subjects = {None: machine, **{gpu.identity.index: gpu for gpu in machine.gpus}}
        self._threads = {key: ThreadPoolExecutor(1) for key in self._subjects}
        identities = tuple(gpu.identity for gpu in machine.gpus)
        return Inventory(machine.facts, identities, machine.problems)

    def _reply(self, gpu: int | None, work: Callable[[], object]) -> None:
        try:
            self._parent.send(SensorReply(gpu, work()))
        except UsageError as error:
            self._parent.send(SensorReply(gpu, refusal=str(error)))
        except HardwareError as error:
            self._parent.send(SensorReply(gpu, problem=error.problem))
        except Exception as error:  # noqa: BLE001 - without a reply, this would look like a hang
            self._parent.send(SensorReply(gpu, problem=internal_error("reading NVML", error)))
