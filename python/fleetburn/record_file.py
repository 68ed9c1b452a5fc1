"""A record as text. Format 2 is format 1 with a checksum, since a changed digit still parses."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from . import __version__, codec
from .errors import FormatError
from .files import read_start
from .record import FORMAT, Record

MAX_RECORD_BYTES = 32 * 2**20


def record_text(record: Record) -> str:
    return codec.dumps({"checksum": _checksum(vars(record)), **vars(record)})


def parse_record(text: str | bytes) -> Record:
    if len(text) > MAX_RECORD_BYTES:
        raise FormatError(f"larger than the limit of {MAX_RECORD_BYTES // 2**20} MiB")
    data = codec.parse_json(text)
    version = data.get("format") if isinstance(data, dict) else None
    if type(version) is not int:
        raise FormatError("not a fleetburn record")
    if not 1 <= version <= FORMAT:
        raise FormatError(f"format {version} is unknown to fleetburn {__version__}; upgrade it")
    checksum = data.pop("checksum", None)
    record = codec.from_data(Record, data)
    if (checksum is not None or version > 1) and checksum != _checksum(data):
        raise FormatError("it was damaged or edited: its checksum does not match")
    return record


def read_record(path: Path) -> Record:
    return parse_record(read_start(path, MAX_RECORD_BYTES + 1))


def _checksum(fields: Mapping[str, Any]) -> str:
    # A host may be renamed, to judge two runs as one fleet. Its run checks its name.
    content = codec.dumps({**fields, "host": None}, sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()
