"""Packs the data that is embedded in the page. `unpack` in assets/common.js reverses it."""

import base64
import json
import math
import struct
import zlib
from collections.abc import Sequence
from typing import Any

_UNIT = 64.0  # all numbers are divided by this, since some rates are near the 16-bit limit
_LARGEST = 65_504 * _UNIT
_UNSCALED = 0.1, 100_000  # a trace whose mean is in this range fits without a scale


def scale_for(mean: float) -> float:
    """Return the divisor that makes a trace fit `pack`. An application's rate can have any size."""
    return 1 if mean <= 0 or _UNSCALED[0] <= mean <= _UNSCALED[1] else mean


def pack(document: Any, numbers: Sequence[float | None] = ()) -> str:
    """Compress a line of JSON and the numbers. Return base64, which cannot be taken for markup.

    The numbers become 16-bit floats: accurate to 0.05%, and exact for whole numbers up to 2048.
    """
    line = json.dumps(document, separators=(",", ":"), check_circular=False).encode() + b"\n"
    halves = _half_floats(numbers)
    # The high bytes hardly change, so they compress far better when stored separately.
    parts = (line, halves[0::2], halves[1::2])
    compressor = zlib.compressobj(level=2)
    content = b"".join(compressor.compress(part) + compressor.flush(zlib.Z_BLOCK) for part in parts)
    return base64.b64encode(content + compressor.flush()).decode()


def _half_floats(numbers: Sequence[float | None]) -> bytes:
    try:
        scaled = [math.nan if each is None else each / _UNIT for each in numbers]
        return struct.pack(f"<{len(numbers)}e", *scaled)
    except OverflowError:  # no GPU gives such a number, but a record may hold one
        return _half_floats([each if abs(each or 0) < _LARGEST else None for each in numbers])
