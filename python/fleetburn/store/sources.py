"""Reads a run's record files, of which any may be missing or damaged."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from ..errors import FormatError, UsageError
from ..model.record import Boot, Problem, Record, record_of_problem
from ..system.boot import made_here
from .records import read_record


@dataclass(frozen=True)
class Source:
    path: str
    host: str
    exact: bool  # otherwise `host` is only a guess, for a record that cannot be read


def record_from(source: Source, boot: Boot | None) -> Record:
    """A damaged or missing record becomes one that says so."""
    try:
        record = read_record(Path(source.path))
        if source.exact and record.host != source.host:
            raise FormatError(f"it is the record of {record.host}")
    except (OSError, FormatError) as error:
        return bad_record(source, error.strerror if isinstance(error, OSError) else error)
    return record.as_seen_from(boot.id) if boot and made_here(record, boot) else record


def bad_record(source: Source, reason: object) -> Record:
    where = "/".join(Path(source.path).parts[-2:])
    return record_of_problem(source.host, Problem("bad_record", f"{where}: {reason}"))


def refuse_if_useless(path: Path, baseline: Collection[Source], kinds: Collection[bool]) -> None:
    """Before a burn. `kinds` says of its hosts whether they are simulated."""
    why = "it holds no finished stage"
    for source in baseline:
        record = record_from(source, None)
        if not any(s.finished and not s.skipped for gpu in record.gpus for s in gpu.stages):
            why = f"{record.host}: {record.problems[0].detail}" if record.problems else why
        elif record.simulated not in kinds:
            why = "a simulated GPU and a real one are never compared"
        elif record.state != "finished":
            why = f"{record.host}: its burn was cut short, or is still running"
        else:
            return
    raise UsageError(f"{path} has no burn that can be this run's baseline ({why[:300]})")
