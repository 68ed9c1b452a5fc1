"""What the `job` module says of a host. None of it is trusted, so all of it is checked here."""

import base64
import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from ...agent.commands.job_spec import JobSpec, Outlook
from ...errors import FormatError
from ...model.progress import Progress
from ...model.record import Problem, Record
from ...parsing.values import MAX_DURATION_S
from ...store import codec
from ...store.records import MAX_RECORD_BYTES, parse_record

T = TypeVar("T")

_MAX_ANSWER_CHARACTERS = 4 * 2**20
_SLOWEST, _LONGEST_S = 0.01, 2 * MAX_DURATION_S  # beyond any plan of ours
_ID = re.compile(r"[A-Za-z0-9-]{1,64}")


@dataclass(frozen=True)
class HostJob:
    id: str
    running: bool
    collected: bool
    stop_asked: bool
    spec: str  # these three are files, which may be absent or damaged
    progress: str
    outlook: str
    disk_error: str
    log: str

    def read_spec(self) -> JobSpec | None:
        spec = _or_none(JobSpec, self.spec)
        if not (spec and _ID.fullmatch(spec.run_id)):
            return None
        speed = spec.plan.simulation.speed if spec.plan.simulation else 1
        return spec if speed >= _SLOWEST and 0 < spec.plan.duration_s < _LONGEST_S else None

    def read_progress(self) -> Progress | None:
        return _or_none(Progress, self.progress)

    def read_outlook(self) -> Outlook:
        return _or_none(Outlook, self.outlook) or Outlook()


@dataclass(frozen=True)
class Answer:
    state_dir: str
    boot_id: str
    uptime_s: float
    driver: str
    job: HostJob | None
    machine: str = ""


@dataclass(frozen=True)
class Look:
    """The first call to a host, which has an answer or a problem."""

    address: str
    seconds: float
    answer: Answer | None = None
    problem: Problem | None = None

    @property
    def job(self) -> HostJob | None:
        return self.answer.job if self.answer else None


def answer_in(result: Mapping[str, Any]) -> Answer:
    text = str(result.get("answer"))
    if len(text) > _MAX_ANSWER_CHARACTERS:
        raise FormatError("it is too long")
    answer = codec.loads(Answer, text)
    if answer.job and not _ID.fullmatch(answer.job.id):
        raise FormatError("its job's name is none of ours")
    return answer


def unpack_record(packed: Any) -> Record:
    try:
        content = zlib.decompressobj().decompress(
            base64.b64decode(str(packed)), MAX_RECORD_BYTES + 1
        )
    except (ValueError, zlib.error) as error:
        raise FormatError(f"it was damaged on its way ({error})") from None
    return parse_record(content)


def _or_none(kind: type[T], text: str) -> T | None:
    try:
        return codec.loads(kind, text)
    except FormatError:
        return None
