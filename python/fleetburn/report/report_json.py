"""report.json, with a line for each finding, rate and GPU.

json's own `indent` would turn to its encoder in Python, which is several times slower.
"""

import json
from typing import Any

from ..verdict.outcome import Report

_encode = json.JSONEncoder(default=vars, allow_nan=False, check_circular=False).encode


def report_json(report: Report) -> str:
    return _laid_out(report, "\n") + "\n"


def _laid_out(value: Any, margin: str) -> str:
    inner = margin + " "
    if isinstance(value, tuple) and value:
        # In one call. No text can hold what begins an item, since its quotes would be escaped.
        start = f'{{"{next(iter(vars(value[0])))}": '
        items = _encode(list(map(vars, value)))[1:-1].replace(f", {start}", f",{inner}{start}")
        return f"[{inner}{items}{margin}]"
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    if not fields:
        return _encode(value)
    lines = (f"{_encode(name)}: {_laid_out(each, inner)}" for name, each in fields.items())
    return f"{{{inner}{f',{inner}'.join(lines)}{margin}}}"
