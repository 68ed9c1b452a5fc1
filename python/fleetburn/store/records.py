"""Converts a record to text and back. docs/reports.md describes the formats.

Format 1 is the record's fields as JSON. Format 2 adds a checksum, since a changed digit still
parses. Format 3 is read several times faster: its checksum is of the text, and its stages are rows.
"""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from .. import __version__
from ..errors import FormatError
from ..model.record import FORMAT, Record
from ..system.files import read_start
from . import codec
from .bounds import check_bounds
from .packing import pack, unpack

MAX_RECORD_BYTES = 32 * 2**20

# The checksum leaves out the host's name, so that a host can be renamed to judge two runs as one.
# run.json lists the expected names instead.
_HEAD = re.compile(rb'\{"format":3,"host":"(?:[^"\\]|\\.){0,9999}","checksum":"([0-9a-f]{64})",')
_DAMAGED = "it was damaged or edited: its checksum does not match"


def record_text(record: Record) -> str:
    fields = {name: value for name, value in pack(record).items() if name not in ("format", "host")}
    body = json.dumps(fields, default=vars, allow_nan=False, separators=(",", ":"))[1:]
    host, checksum = json.dumps(record.host), _sha256(body.encode())
    return f'{{"format":{FORMAT},"host":{host},"checksum":"{checksum}",{body}'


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
    if version < 3:
        record = _from_older_format(data, checksum)
    else:
        _verify(text.encode(errors="replace") if isinstance(text, str) else text)
        record = unpack(data)
    check_bounds(record)
    return record


def read_record(path: Path) -> Record:
    return parse_record(read_start(path, MAX_RECORD_BYTES + 1))


def _verify(content: bytes) -> None:
    head = _HEAD.match(content)
    if not head or head[1].decode() != _sha256(content[head.end() :].rstrip()):
        raise FormatError(_DAMAGED)


def _from_older_format(data: dict[str, Any], checksum: Any) -> Record:
    record = codec.from_data(Record, data)
    if checksum is not None or record.format > 1:
        content = codec.dumps({**data, "host": None}, sort_keys=True)
        if checksum != _sha256(content.encode()):
            raise FormatError(_DAMAGED)
    return record


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
