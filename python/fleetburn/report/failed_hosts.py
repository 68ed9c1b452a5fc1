"""Formats failed-hosts.txt, the hosts to burn again with `ansible-playbook --limit @FILE`."""

import re

from ..model.report import Report

_PLAIN_NAME = re.compile(r"[A-Za-z0-9_.:-]+")


def failed_hosts(report: Report) -> str:
    names = (name for name, host in report.hosts.items() if host.verdict in ("fail", "incomplete"))
    return "".join(f"{host_pattern(name)}\n" for name in sorted(names))


def host_pattern(name: str) -> str:
    """Return an Ansible host pattern that matches only this name, even if it is an odd one."""
    if _PLAIN_NAME.fullmatch(name):
        return name
    escaped = "".join(c if c.isascii() and c.isalnum() else f"\\U{ord(c):08x}" for c in name)
    return f"~{escaped}\\Z"
