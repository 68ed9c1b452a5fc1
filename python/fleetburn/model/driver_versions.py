"""Compares the versions of drivers."""


def is_release(driver: str | None, named: str) -> bool:
    """Return True if `driver` is that version, or is in that branch. 580.95.5 is 580.95.05."""
    parts = [part.lstrip("0") for part in named.split(".")]
    return [part.lstrip("0") for part in (driver or "?").split(".")][: len(parts)] == parts
