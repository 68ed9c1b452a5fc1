"""The reasons that a run gives Slurm. They are the only record of who drained a node."""

import re
from dataclasses import dataclass

IN_PROGRESS = "in progress"

_LONGEST_TEXT = 160
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9.,:;()/%+_@<>-]+")
# Newer Slurms add their own words when they set a drained node down. The drain is still ours.
_OURS = re.compile(
    r"fleetburn: (.*) \((run|retest) ([\w.-]+)\)"
    r"(?: : Not responding| : Node unexpectedly rebooted)*"
)


@dataclass(frozen=True)
class Reason:
    run: str
    text: str = IN_PROGRESS
    retest: bool = False  # the run wrote it over another's finding, and did not drain the node

    @classmethod
    def parse(cls, given: str) -> "Reason | None":
        """None unless a run wrote it, and nobody has added to it."""
        match = _OURS.fullmatch(given)
        return cls(match[3], match[1], match[2] == "retest") if match else None

    def __str__(self) -> str:
        kind = "retest" if self.retest else "run"
        return f"fleetburn: {plain(self.text)} ({kind} {plain(self.run)})"


def run_in_progress(given: str) -> str | None:
    reason = Reason.parse(given)
    return reason.run if reason and reason.text == IN_PROGRESS else None


def plain(text: str) -> str:
    """Short, on one line, and with nothing that scontrol, a terminal or a template would read."""
    text = _NOT_PLAIN.sub(" ", text.replace("'", "")).strip()
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."
