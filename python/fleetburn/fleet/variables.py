"""Reads the Ansible variables that share a prefix."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import UsageError
from ..parsing import values

Variables = Mapping[str, Any]
Parsers = Mapping[str, values.Parser[Any]]  # by the variable's name, without its prefix
Template = Callable[[Any], Any]  # expands the Jinja expressions in a variable's value


def refuse_unknown(
    variables: Variables, prefix: str, known: Sequence[str], owner: str, also: Sequence[str] = ()
) -> None:
    """Refuse a misspelled variable. The names in `also` are allowed, but never suggested."""
    for name in map(str, variables):
        if name.lower().startswith(prefix) and name not in (*known, *also):
            hint = values.suggestion(name.lower(), known)
            raise UsageError(f"{name} is not a variable of {owner}; {hint}")


def parsed(
    variables: Variables, template: Template, prefix: str, parsers: Parsers
) -> dict[str, Any]:
    """Return the parsed value of each variable that is set, by its name without the prefix."""
    return {
        name: values.named(prefix + name, parse, given)
        for name, parse in parsers.items()
        if not values.is_unset(given := template(variables.get(prefix + name)))
    }
