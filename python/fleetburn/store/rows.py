"""Writes dataclasses as rows, which are lists of their fields' values, and reads them back.

Many rows are read at once, column by column, so that the loops run in C. Reading is as strict as
the codec's. A row may end early, before fields that have defaults, so that fields can be added.
"""

import dataclasses
import functools
import itertools
import sys
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import FormatError
from . import codec

Reader = Callable[[Sequence[Any]], Sequence[Any]]  # turns a column of JSON into a column of values


def as_row(value: Any) -> Any:
    if isinstance(value, tuple):
        return list(map(as_row, value))
    return list(map(as_row, vars(value).values())) if hasattr(value, "__dict__") else value


def table_reader(kind: Any, table: Any) -> Reader:
    """Return a reader for a column of indexes into a table of that kind."""
    entries = _table_decoder(kind)(codec.expect(table, list))

    def read(indexes: Sequence[Any]) -> Sequence[Any]:
        for index in set(codec.checked(int, indexes)):
            if not 0 <= index < len(entries):
                raise FormatError(f"its table has no entry {index}")
        return [entries[index] for index in indexes]

    return read


@functools.cache
def _table_decoder(kind: Any) -> codec.Decoder:
    """Healthy hosts of one model have equal tables."""
    return codec.remembering(_reader(kind))


def column_reader(kind: Any, special: Mapping[str, Reader]) -> Reader:
    """Return a reader for the rows of a dataclass. `special` overrides some fields' readers."""
    fields, hints = dataclasses.fields(kind), codec.field_types(kind)
    readers = {name: special.get(name) or _reader(hint) for name, hint in hints.items()}
    required = sum(each.default is each.default_factory is dataclasses.MISSING for each in fields)

    def read(rows: Sequence[Any]) -> Sequence[Any]:
        widths = set(map(len, codec.checked(list, rows)))
        if len(widths) > 1 or not all(required <= width <= len(fields) for width in widths):
            raise FormatError(f"expected rows of {len(fields)} values")
        columns = []
        for (name, reader), column in zip(readers.items(), zip(*rows, strict=True), strict=False):
            try:
                columns.append(reader(column))
            except FormatError as error:
                raise FormatError(f"{name}: {error}") from None
        return list(map(kind, *columns)) if rows else []

    return read


@functools.cache
def _reader(kind: Any) -> Reader:
    """Mirror `as_row`, which makes rows of dataclasses and tuples and leaves the rest to JSON."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if kind is str:  # a fleet's millions of figures have a few hundred names
        return lambda column: list(map(sys.intern, codec.checked(str, column)))
    if codec.is_plain(kind):
        return functools.partial(codec.checked, kind)
    if dataclasses.is_dataclass(kind):
        return column_reader(kind, {})
    if origin is tuple:
        return functools.partial(_tuples, _reader(arguments[0]))
    if origin in (typing.Union, types.UnionType):
        (present,) = set(arguments) - {type(None)}  # a row does not say which of two types it is
        return functools.partial(_optional, _reader(present))
    return lambda column: list(map(codec.decoder(kind), column))


def _tuples(reader: Reader, lists: Sequence[Any]) -> Sequence[Any]:
    flat = [*itertools.chain(*codec.checked(list, lists))]
    if (read := reader(flat)) is flat:
        return list(map(tuple, lists))
    items = iter(read)
    return [tuple(itertools.islice(items, len(each))) if each else () for each in lists]


def _optional(reader: Reader, column: Sequence[Any]) -> Sequence[Any]:
    present = [each for each in column if each is not None]
    if len(present) in (0, len(column)):
        return reader(column) if present else column
    values = iter(reader(present))
    return [None if each is None else next(values) for each in column]
