"""failed-hosts.txt: the hosts to burn again, for `ansible-playbook --limit @FILE`."""

import re

from ..model.report import Report

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.:-]+")


def failed_hosts(report: Report) -> str:
    names = (name for name, host in report.hosts.items() if host.verdict in ("fail", "incomplete"))
    return "".join(f"{host_pattern(name)}\n" for name in sorted(names))


def host_pattern(name: str) -> str:
    """Ansible reads each line as a pattern. An odd name becomes one that matches it alone."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    escaped = "".join(c if c.isascii() and c.isalnum() else f"\\U{ord(c):08x}" for c in name)
    return f"~{escaped}\\Z"
