"""Parses the YAML files and mappings that users write."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ..errors import UsageError
from .values import Parser, named, refuse, suggestion, word

T = TypeVar("T")

MAX_ITEMS = 1000


def file_or_mapping(parse: Parser[T]) -> Parser[T]:
    """Let a parser of mappings also take the path of a YAML file."""

    def parse_source(source: Any) -> T:
        if not isinstance(source, str | Path):
            return parse(source)
        from .yaml_text import MAX_DOCUMENT_BYTES, parse_yaml  # a host has no PyYAML

        if str(source).startswith("{"):  # `-e name=value` and INI files pass a mapping as text
            return parse(parse_yaml(str(source).encode()))
        try:
            with Path(source).expanduser().open("rb") as file:
                content = file.read(MAX_DOCUMENT_BYTES + 1)
        except OSError as error:
            raise UsageError(f"cannot read {source}: {error.strerror}") from None
        return named(str(source), lambda text: parse(parse_yaml(text)), content)

    return parse_source


def fields(
    value: Any, parsers: Mapping[str, Parser[Any]], required: Collection[str] = ()
) -> dict[str, Any]:
    """Parse each entry of a mapping with the parser for its key."""
    if not isinstance(value, Mapping):
        refuse(value, f"a mapping; write `key: value` lines with {', '.join(parsers)}")
    parsed = {}
    for raw_key, item in value.items():
        key = word(raw_key)
        if key not in parsers:
            refuse(raw_key, f"a known key; {suggestion(key, parsers)}")
        if key in parsed:
            raise UsageError(f"{key} is set twice")
        parsed[key] = named(key, parsers[key], item)
    for key in required:
        if key not in parsed:
            raise UsageError(f"{key} is missing")
    return parsed


def items(parse: Parser[T]) -> Parser[tuple[T, ...]]:
    def parse_list(value: Any) -> tuple[T, ...]:
        if not isinstance(value, list | tuple) or len(value) > MAX_ITEMS:
            refuse(value, f"a list of at most {MAX_ITEMS} entries")
        return tuple(named(f"entry {n}", parse, item) for n, item in enumerate(value, 1))

    return parse_list


def kind_of(value: Any, kinds: Collection[str]) -> str:
    """Return the `kind` of a mapping, which decides what other keys it may have."""
    entries = value.items() if isinstance(value, Mapping) else ()
    kind = next((item for key, item in entries if word(key) == "kind"), None)
    if kind is None:
        refuse(value, f"a mapping with a kind, one of {', '.join(kinds)}")
    if word(kind) not in kinds:
        refuse(kind, f"a known kind; {suggestion(word(kind), kinds)}")
    return word(kind)
