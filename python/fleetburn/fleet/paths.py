"""Parses the variables that name a path, and names the controller's temporary files."""

import hashlib
from typing import Any

from ..parsing import values


def path(value: Any) -> str:
    return str(value) if isinstance(value, str) else values.refuse(value, "a path")


def host_path(value: Any) -> str:
    """Refuse a relative path, whose starting point would depend on the connection."""
    if not path(value).startswith(("/", "~", "$")):
        values.refuse(value, "a full path on the host; begin it with / or ~")
    return str(value)


def program(value: Any) -> str:
    return host_path(value) if "/" in path(value) else str(value)


def plain_host_path(value: Any) -> str:
    """Parse a host's path in which environment variables will not be expanded."""
    if not path(value).strip().startswith(("/", "~/")):
        values.refuse(value, "a full path on the host; begin it with / or ~/")
    return str(value).strip()


def plain_program(value: Any) -> str:
    return plain_host_path(value) if "/" in path(value) else str(value).strip()


def url_or_host_path(value: Any) -> str:
    text = path(value).strip()
    if not text.lower().startswith(("/", "~/", "http://", "https://", "file://")):
        values.refuse(value, "a URL or a full path on the host; begin it with https://, / or ~/")
    return text


def hashed(text: str) -> str:
    """Return a safe file name for any text. The roles get the same from `hash('sha256')`."""
    return hashlib.sha256(text.encode()).hexdigest()
