"""`busy`, for a process that came after the check: it takes a share of the GPU's time."""

from dataclasses import replace

from ...model.finding import Finding
from ...model.record import Record

_ADVICE = "Keep other work off the host, and run again."
_OF_SPEED = ("slow", "regression")


def allow_for_visitors(record: Record, findings: list[Finding]) -> list[Finding]:
    visited = {gpu.identity.index: gpu for gpu in record.gpus if gpu.visits}
    slowed = {f.gpu for f in findings if f.code in _OF_SPEED} & {*visited}
    kept = [f for f in findings if not (f.code in _OF_SPEED and f.gpu in visited)]
    for index, gpu in visited.items():
        message = f"it was also used, during the burn, by {', '.join(gpu.visitors)}"
        finding = Finding("busy", "incomplete", index, message, _ADVICE)
        if index in slowed:
            finding = replace(finding, message=f"{message}; it ran slow, which may be why")
        elif gpu.visits == 1:
            finding = replace(finding, severity="warn", message=f"{message}, for a moment")
        kept.append(finding)
    return kept
