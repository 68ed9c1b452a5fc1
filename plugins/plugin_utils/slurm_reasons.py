"""The reasons that a run gives Slurm. They are the only record of who drained a node."""

import re

_LONGEST_TEXT = 160
_NOT_PLAIN = re.compile(r"[^A-Za-z0-9.,:;()/%+_@<>-]+")
# Newer Slurms add their own words when they set a drained node down. The drain is still ours.
_OURS = re.compile(
    r"fleetburn: (?P<text>.*) \(run (?P<run>[\w.-]+)\)"
    r"(?: : Not responding| : Node unexpectedly rebooted)*"
)
_IN_PROGRESS = "in progress"


def plain(text: str) -> str:
    """Short, on one line, and with nothing that scontrol, a terminal or a template would read."""
    text = _NOT_PLAIN.sub(" ", text.replace("'", "")).strip()
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT - 3]}..."


def reason(run: str, text: str = _IN_PROGRESS) -> str:
    return f"fleetburn: {plain(text)} (run {run})"


def run_in_progress(given: str) -> str | None:
    match = _OURS.fullmatch(given)
    return match["run"] if match and match["text"] == _IN_PROGRESS else None


def is_ours(given: str) -> bool:
    """Whether any run wrote it, and nobody has added to it."""
    return bool(_OURS.fullmatch(given))
