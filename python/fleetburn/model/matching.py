"""Matches driver versions and GPU models with the short forms that operators write."""

import re


def model_words(name: str) -> set[str]:
    """Split a name, so that "A100 80GB" matches "NVIDIA A100-SXM4-80GB" and "A10" does not."""
    return set(re.findall(r"[a-z0-9]+", name.lower()))


def is_release(driver: str | None, named: str) -> bool:
    """Return True if `driver` is that version, or is in that branch. 580.95.5 is 580.95.05."""
    parts = [part.lstrip("0") for part in named.split(".")]
    return [part.lstrip("0") for part in (driver or "?").split(".")][: len(parts)] == parts
