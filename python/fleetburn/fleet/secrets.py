"""Finds the logins and tokens in the addresses that an operator gives, such as a mirror's."""

import re
from collections.abc import Iterable

_SECRET = re.compile(
    r"""
    (?<=://)\S+@                          # a URL's login
    | (?<![^\s='"])[^/\s=:]+:[^/\s]+@     # a proxy's login, which pip accepts without a scheme
    | /t/[^/\s]+/                         # a conda channel's token
    | \?\w\S+                             # a signed URL's query
    """,
    re.VERBOSE,
)


def secrets_in(texts: Iterable[str | None]) -> list[str]:
    """Keep each secret's delimiters, so that hiding a short one cannot garble other text."""
    return [secret for text in texts if text for secret in _SECRET.findall(text)]
