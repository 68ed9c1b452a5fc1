"""Updates any number of Slurm's nodes with one run of scontrol, and reads them with another."""

from __future__ import annotations

import re
import subprocess
from typing import Any, Sequence

TIMEOUT_S = 120

# Debian 12's scontrol has no JSON, and in its one-line format a reason runs into the next field.
_NODE = re.compile(r"^NodeName=(\S+).*\n((?: .*\n)*)", re.MULTILINE)
_STATE = re.compile(r"^ {3}State=(\S+)", re.MULTILINE)
_REASON = re.compile(r"^ {3}Reason=(.*?)(?: \[[^][]*@[^][]*\])?$((?:\n {4}.*)*)", re.MULTILINE)


def update_and_show(
    scontrol: Sequence[str], updates: Sequence[str], nodes: Sequence[str]
) -> dict[str, Any]:
    """Read the nodes even if an update is refused, since Slurm may have applied the others."""
    try:
        # The updates go to standard input, where no shell or sudo rule interprets the reasons.
        refusals = _run(scontrol, "\n".join([*updates, "quit\n"])).stderr if updates else ""
        shown = _run([*scontrol, "--all", "--future", "show", "node"], "")
    except (OSError, subprocess.TimeoutExpired) as error:
        return {"failed": True, "msg": str(error)}
    if shown.returncode:
        return {"failed": True, "msg": _last_line(shown.stderr or shown.stdout)}
    wanted, found = set(nodes), {}
    for name, fields in _NODE.findall(shown.stdout):
        state, reason = _STATE.search(fields), _REASON.search(fields)
        if name in wanted and state:
            found[name] = {"state": state[1], "reason": "".join(reason.groups()) if reason else ""}
    return {"nodes": found, "refusal": _last_line(refusals)}


def _run(command: Sequence[str], given: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, input=given, capture_output=True, errors="replace", timeout=TIMEOUT_S, check=False
    )


def _last_line(text: str) -> str:
    return text.strip().rpartition("\n")[2]
