"""The form in which the page holds its data. `unpack` in assets/common.js is the other half."""

import base64
import json
import math
import struct
import zlib
from collections.abc import Sequence
from typing import Any

_UNIT = 64.0  # a 16-bit float ends at 65,504, and some rates are near that
_LARGEST = 65_504 * _UNIT
_PLAIN = 0.1, 100_000  # means around which a trace needs no scale


def scale_for(mean: float) -> float:
    """What to divide a trace by so that `pack` keeps it: an application's may have any size."""
    return 1 if mean <= 0 or _PLAIN[0] <= mean <= _PLAIN[1] else mean


def pack(document: Any, numbers: Sequence[float | None] = ()) -> str:
    """A line of JSON, then the numbers. The result is base64, so no text in it can be markup.

    The numbers become 16-bit floats: good to 0.05%, and exact for whole numbers up to 2048.
    """
    line = json.dumps(document, separators=(",", ":"), check_circular=False).encode() + b"\n"
    halves = _halves(numbers)
    # The high bytes hardly change, so they compress far better apart from the low ones.
    parts = (line, halves[0::2], halves[1::2])
    squeezer = zlib.compressobj(level=2)
    content = b"".join(squeezer.compress(part) + squeezer.flush(zlib.Z_BLOCK) for part in parts)
    return base64.b64encode(content + squeezer.flush()).decode()


def _halves(numbers: Sequence[float | None]) -> bytes:
    try:
        scaled = [math.nan if each is None else each / _UNIT for each in numbers]
        return struct.pack(f"<{len(numbers)}e", *scaled)
    except OverflowError:  # no GPU gives such a number, but a record may hold one
        return _halves([each if abs(each or 0) < _LARGEST else None for each in numbers])
