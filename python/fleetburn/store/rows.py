"""Dataclasses as rows: lists of their fields' values, in order.

Many rows are read at once, a field at a time, which leaves the loops to the interpreter's own C.
It is as strict as the codec. A row may end early, before fields that have defaults.
"""

import dataclasses
import functools
import itertools
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import FormatError
from . import codec

Reader = Callable[[Sequence[Any]], Sequence[Any]]  # from plain data to as many values


def as_row(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(as_row, value))
    return list(map(as_row, vars(value).values())) if hasattr(value, "__dict__") else value


def table_reader(kind: Any, table: Any) -> Reader:
    """For a column of places in a table of that kind."""
    entries = _reader(kind)(codec.expect(table, list))

    def read(places: Sequence[Any]) -> Sequence[Any]:
        for place in set(codec.checked(int, places)):
            if not 0 <= place < len(entries):
                raise FormatError(f"its table has no entry {place}")
        return [entries[place] for place in places]

    return read


def column_reader(kind: Any, special: Mapping[str, Reader]) -> Reader:
    """For a column of one dataclass's rows. `special` has readers for some of its fields."""
    fields = dataclasses.fields(kind)
    readers = {name: special.get(name) or _reader(hint) for name, hint in _hints(kind).items()}
    required = sum(field.default is dataclasses.MISSING for field in fields)

    def read(rows: Sequence[Any]) -> Sequence[Any]:
        widths = set(map(len, codec.checked(list, rows)))
        if len(widths) > 1 or not all(required <= width <= len(fields) for width in widths):
            raise FormatError(f"expected rows of {len(fields)} values")
        # Not through __init__, which takes a frozen class over twice as long.
        values = list(map(object.__new__, [kind] * len(rows)))
        attributes = [value.__dict__ for value in values]
        for (name, reader), column in zip(readers.items(), zip(*rows, strict=True), strict=False):
            try:
                for own, value in zip(attributes, reader(column), strict=True):
                    own[name] = value
            except FormatError as error:
                raise FormatError(f"{name}: {error}") from None
        for field in fields[max(widths, default=0) :]:
            for own in attributes:
                own[field.name] = field.default
        return values

    return read


_hints = functools.cache(typing.get_type_hints)


@functools.cache
def _reader(kind: Any) -> Reader:
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if codec.is_plain(kind):
        return functools.partial(codec.checked, kind)
    if origin is typing.Literal:
        return lambda column: list(map(codec.decoder(kind), column))
    if origin is tuple:
        return functools.partial(_tuples, _reader(arguments[0]))
    if origin in (typing.Union, types.UnionType):
        return functools.partial(_optional, _reader(arguments[0]))
    return column_reader(kind, {})


def _tuples(reader: Reader, lists: Sequence[Any]) -> Sequence[Any]:
    flat = [*itertools.chain(*codec.checked(list, lists))]
    if (read := reader(flat)) is flat:
        return list(map(tuple, lists))
    items = iter(read)
    return [tuple(itertools.islice(items, len(each))) if each else () for each in lists]


def _optional(reader: Reader, column: Sequence[Any]) -> Sequence[Any]:
    present = iter(reader([each for each in column if each is not None]))
    return [None if each is None else next(present) for each in column]
