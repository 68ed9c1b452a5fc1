"""Reads a run's record files, any of which may be missing or damaged."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ..errors import FormatError, UsageError
from ..model.record import Boot, Problem, Record, record_of_problem
from ..system.boot import made_here
from .records import read_record


@dataclass(frozen=True)
class RecordSource:
    path: str
    host: str
    host_is_known: bool = True  # False: `host` is a guess, used if the record is unreadable


def load_record(source: RecordSource, boot: Boot | None) -> Record:
    """Read the record. If it is missing or damaged, return one with a `bad_record` problem."""
    try:
        record = read_record(Path(source.path))
        if source.host_is_known and record.host != source.host:
            raise FormatError(f"it is the record of {record.host}")
    except (OSError, FormatError) as error:
        return bad_record(source, error.strerror if isinstance(error, OSError) else error)
    return record.as_seen_from(boot.id) if boot and made_here(record, boot) else record


def bad_record(source: RecordSource, reason: object) -> Record:
    where = "/".join(Path(source.path).parts[-2:])
    return record_of_problem(source.host, Problem("bad_record", f"{where}: {reason}"))


def check_usable_baseline(
    path: Path, baseline: Collection[RecordSource], simulated: Collection[bool]
) -> None:
    """Raise UsageError unless a burn can be compared. `simulated` has a flag for each new host."""
    why = "it holds no finished stage"
    for source in baseline:
        record = load_record(source, None)
        if not any(s.finished and not s.skipped for gpu in record.gpus for s in gpu.stages):
            why = f"{record.host}: {record.problems[0].detail}" if record.problems else why
        elif record.simulated not in simulated:
            why = "a simulated GPU and a real one are never compared"
        elif record.state != "finished":
            why = f"{record.host}: its burn was cut short, or is still running"
        else:
            return
    raise UsageError(f"{path} has no burn that can be this run's baseline ({why[:300]})")
