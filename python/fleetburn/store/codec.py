"""Converts dataclasses to JSON and back. Reading is strict: damaged data is refused."""

import dataclasses
import functools
import json
import marshal
import math
import reprlib
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

from ..errors import FormatError

T = TypeVar("T")
Decoder = Callable[[Any], Any]

# No measurement comes near this, and arithmetic on anything below it stays finite.
_LARGEST_NUMBER = 1e30
_NUMBERS = frozenset({int, float})
_PLAIN = _NUMBERS | {str, bool, type(None)}


def dumps(value: Any, indent: int | None = None, sort_keys: bool = False) -> str:
    return json.dumps(value, default=_as_data, indent=indent, sort_keys=sort_keys, allow_nan=False)


def _as_data(value: Any) -> Any:
    return list(value) if isinstance(value, Sequence) else vars(value)


def parse_json(text: str | bytes) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FormatError(f"not valid JSON ({error})") from None


def from_data(kind: type[T], data: Any) -> T:
    annotation: Any = kind
    value: T = decoder(annotation)(data)
    return value


def loads(kind: type[T], text: str | bytes) -> T:
    return from_data(kind, parse_json(text))


@functools.cache
def decoder(kind: Any) -> Decoder:
    """Return a function that checks parsed JSON against an annotation and builds the value."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if _has_subtypes(kind):
        return _union_decoder(kind.subtypes())
    if dataclasses.is_dataclass(kind):
        return _dataclass_decoder(kind)
    if origin in (typing.Union, types.UnionType):
        return _union_decoder(arguments)
    if origin in (tuple, Sequence) and is_plain(arguments[0]):
        return lambda data: tuple(checked(arguments[0], expect(data, list)))
    if origin in (tuple, Sequence):
        item = decoder(arguments[0])

        def items(data: Any) -> Any:
            return tuple(map(item, expect(data, list)))

        # Only a plan's stages have subtypes, and all hosts of a run have the same few plans.
        return remembering(items) if _has_subtypes(arguments[0]) else items
    if origin is list:
        return lambda data: list(map(decoder(arguments[0]), expect(data, list)))
    if origin in (dict, Mapping):
        key, item = arguments[0], decoder(arguments[1])
        return lambda data: {key(k): item(value) for k, value in expect(data, dict).items()}
    if origin is Literal:
        return lambda data: data if data in arguments else _refuse(data, f"one of {arguments}")
    if kind in (int, float):
        return functools.partial(_number, (int, kind))
    return lambda data: expect(data, kind)


def _has_subtypes(kind: Any) -> bool:
    return "subtypes" in getattr(kind, "__dict__", ())


def remembering(decode: Decoder) -> Decoder:
    """Return a decoder that gives the same object again for data that it has lately decoded."""
    decode_packed = functools.lru_cache(maxsize=8)(lambda packed: decode(marshal.loads(packed)))

    def remembered(data: Any) -> Any:
        try:
            # Unlike ==, these bytes tell 1 from true. Later versions also encode reference counts.
            packed = marshal.dumps(data, 2)
        except ValueError:  # it is nested too deeply, or has a subclass such as Ansible's text
            return decode(data)
        return decode_packed(packed)

    return remembered


def is_plain(kind: Any) -> bool:
    """Return True for numbers, text and booleans, which need no conversion from JSON."""
    return _plain_types(kind) <= _PLAIN


def checked(kind: Any, values: Sequence[Any]) -> Sequence[Any]:
    """Check many values of one plain type, far faster than one at a time, and return them."""
    found = set(map(type, values))
    if not found <= _plain_types(kind) or (
        found & _NUMBERS and not _magnitude(values) < _LARGEST_NUMBER
    ):
        for value in values:
            decoder(kind)(value)
    return values


def _magnitude(numbers: Sequence[float | None]) -> float:
    """Return a bound on the magnitude of the numbers, or NaN if one of them is NaN."""
    try:
        return math.hypot(*filter(None, numbers))
    except OverflowError:
        return math.inf


@functools.cache
def _plain_types(kind: Any) -> frozenset[Any]:
    is_union = typing.get_origin(kind) in (typing.Union, types.UnionType)
    members = frozenset(typing.get_args(kind) if is_union else [kind])
    return members | {int} if float in members else members


@functools.cache
def field_types(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


def _dataclass_decoder(kind: Any) -> Decoder:
    hints = field_types(kind)
    fields = [(name, _plain_types(hint) & _PLAIN, decoder(hint)) for name, hint in hints.items()]

    def decode(data: Any) -> Any:
        values = {}
        expect(data, dict)
        for name, plain, decode_field in fields:
            if name not in data:
                continue
            values[name] = value = data[name]
            found = type(value)  # most fields are plain, and need no call of a decoder
            if found not in plain or (found in _NUMBERS and not abs(value) < _LARGEST_NUMBER):
                try:
                    values[name] = decode_field(value)
                except FormatError as error:
                    raise FormatError(f"{name}: {error}") from None
        if len(values) < len(data):
            unknown = next(name for name in data if name not in values)
            raise FormatError(f"unknown field {reprlib.repr(unknown)}")
        try:
            return kind(**values)
        except TypeError as error:
            raise FormatError(str(error).replace(".__init__()", "")) from None

    return decode


def _union_decoder(members: tuple[Any, ...]) -> Decoder:
    """Decode `X | None`, `float | dict`, or one of several dataclasses by its field `kind`."""
    present = [member for member in members if member is not type(None)]
    if len(present) < len(members):
        inner = decoder(present[0]) if len(present) == 1 else _union_decoder(tuple(present))
        return lambda data: None if data is None else inner(data)
    if typing.get_origin(members[-1]) is dict:
        plain, mapping = map(decoder, members)
        return lambda data: mapping(data) if isinstance(data, dict) else plain(data)
    by_kind = {member.kind: decoder(member) for member in members}

    def decode(data: Any) -> Any:
        kind = expect(expect(data, dict).get("kind"), str)
        return by_kind[kind](data) if kind in by_kind else _refuse(kind, "a known kind")

    return decode


def _number(kinds: tuple[type, ...], data: Any) -> Any:
    if type(data) in kinds and abs(data) < _LARGEST_NUMBER:
        return data
    return _refuse(data, "a finite number")


def expect(data: Any, kind: type) -> Any:
    return data if isinstance(data, kind) else _refuse(data, kind.__name__)


def _refuse(data: Any, wanted: str) -> typing.NoReturn:
    raise FormatError(f"expected {wanted}, found {reprlib.repr(data)}")
