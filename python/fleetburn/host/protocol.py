"""What the supervisor and a worker say to each other: one line for each message.

The worker gets its Assignment. For each stage it sends Ready, waits for GO, sends Work as it goes
and then Done. STOP ends the load early, and the end of its input ends the worker at once.
"""

from dataclasses import dataclass
from typing import Literal

from .. import codec
from ..plan.model import Plan
from ..record import Identity, Problem, Workload
from ..stages.base import Work

GO = "go"
STOP = "stop"


@dataclass(frozen=True)
class Assignment:
    plan: Plan
    host: str
    gpu: Identity
    board: str | None


@dataclass(frozen=True)
class Ready:
    workload: Workload
    kind: Literal["ready"] = "ready"


@dataclass(frozen=True)
class Done:
    kind: Literal["done"] = "done"


@dataclass(frozen=True)
class Failed:
    problem: Problem
    kind: Literal["failed"] = "failed"


Message = Ready | Work | Done | Failed


def parse_message(line: bytes) -> Message:
    message: Message = codec.decoder(Message)(codec.parse_json(line))
    return message
