"""Merges repeated events, in bounded memory."""

from collections import Counter
from dataclasses import dataclass, replace

from ..model.record import KernelEvent

_ROOM = 500  # for distinct events of any sort
_RESERVED = 16  # for each sort when the room is full, so that no flood hides another sort
_XID_CODES = 256  # NVIDIA's are all lower; the rest are one sort
_FIRST_LINES = 3


@dataclass
class _Repeats:
    event: KernelEvent
    count: int = 0
    first_at_s: float | None = None
    last_at_s: float | None = None
    lines: tuple[str, ...] = ()


class Tally:
    def __init__(self) -> None:
        self.left_out = 0  # events that found no room, with their repeats
        self._repeats: dict[tuple[object, ...], _Repeats] = {}
        self._sorts: Counter[tuple[object, ...]] = Counter()

    def add(self, event: KernelEvent, at_s: float | None = None) -> None:
        """Without `at_s`, the event's own times count."""
        key = (event.kind, event.code, event.address, event.fatal)
        repeats = self._repeats.get(key)
        if repeats is None:
            if not self._admit(event):
                self.left_out += event.count
                return
            repeats = self._repeats[key] = _Repeats(event)
        repeats.count += event.count
        first, last = (event.first_at_s, event.last_at_s) if at_s is None else (at_s, at_s)
        if repeats.first_at_s is None:
            repeats.first_at_s = first
        if last is not None:
            repeats.last_at_s = last
        lines = repeats.lines + event.lines
        repeats.lines = lines[:_FIRST_LINES] + lines[-1:] if len(lines) > _FIRST_LINES else lines

    def events(self) -> tuple[KernelEvent, ...]:
        """In order of first appearance."""
        return tuple(
            replace(
                repeats.event,
                count=repeats.count,
                first_at_s=repeats.first_at_s,
                last_at_s=repeats.last_at_s,
                lines=repeats.lines,
            )
            for repeats in self._repeats.values()
        )

    def _admit(self, event: KernelEvent) -> bool:
        """Events of one sort have one severity, so what is left out is never the worst."""
        real_xid = event.kind == "xid" and (event.code or 0) < _XID_CODES
        sort = (event.kind, event.fatal, event.code if real_xid else None)
        if len(self._repeats) >= _ROOM and self._sorts[sort] >= _RESERVED:
            return False
        self._sorts[sort] += 1
        return True
