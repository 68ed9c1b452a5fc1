"""Parsers for the variables that name a path."""

from typing import Any

from ...python.fleetburn.plan import values


def path(value: Any) -> str:
    return str(value) if isinstance(value, str) else values.refuse(value, "a path")


def host_path(value: Any) -> str:
    """Where a relative one would start depends on the connection."""
    if not path(value).startswith(("/", "~", "$")):
        values.refuse(value, "a full path on the host; begin it with / or ~")
    return str(value)


def program(value: Any) -> str:
    return host_path(value) if "/" in path(value) else str(value)
