"""Shortens lists of hosts or nodes for messages."""

from collections.abc import Hashable, Mapping, Sequence

from ..report.wording import counted

_NAMES_SHOWN = 5


def some_of(names: Sequence[str]) -> str:
    shown, more = ", ".join(names[:_NAMES_SHOWN]), len(names) - _NAMES_SHOWN
    return f"{shown} and {more} more" if more > 0 else shown


def counted_names(names: Sequence[str], noun: str = "host") -> str:
    return f"{counted(len(names), noun)}: {some_of(names)}"


def differing(values: Mapping[str, Hashable]) -> str:
    """Name two hosts whose values differ, as "a and b". Return an empty text if all agree."""
    hosts = list({value: host for host, value in values.items()}.values())
    return " and ".join(hosts[:2]) if len(hosts) > 1 else ""
