"""report.json, with a line for each finding, rate and GPU.

json's own `indent` would turn to its encoder in Python, which is several times slower.
"""

import json
from collections.abc import Iterable
from typing import Any

from ..verdict.outcome import Report

_encode = json.JSONEncoder(default=vars, allow_nan=False, check_circular=False).encode


def report_json(report: Report) -> str:
    return _laid_out(report, "\n") + "\n"


def _laid_out(value: Any, margin: str) -> str:
    inner = margin + " "
    if isinstance(value, tuple):
        return _block("[]", (_encode(vars(item)) for item in value), margin)
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    if fields is None:
        return _encode(value)
    lines = (f"{_encode(name)}: {_laid_out(each, inner)}" for name, each in fields.items())
    return _block("{}", lines, margin)


def _block(brackets: str, lines: Iterable[str], margin: str) -> str:
    content = f",{margin} ".join(lines)
    return f"{brackets[0]}{margin} {content}{margin}{brackets[1]}" if content else brackets
