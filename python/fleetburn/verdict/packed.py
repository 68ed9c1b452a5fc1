"""Stores a fleet's million measurements in a tenth of the memory that objects would take."""

import marshal
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeVar

T = TypeVar("T")


def packed(items: Iterable[T]) -> Sequence[T]:
    """Pack instances of one dataclass whose fields are numbers and strings."""
    return Packed(rows) if (rows := list(items)) else ()


class Packed(Sequence[T]):
    """Unpacks all its items on every access, so iterate over it rather than index it."""

    def __init__(self, items: Sequence[T]) -> None:
        self._type, self._names, self._count = type(items[0]), tuple(vars(items[0])), len(items)
        self._rows = marshal.dumps([tuple(vars(item).values()) for item in items])

    def __iter__(self) -> Iterator[T]:
        for row in marshal.loads(self._rows):
            item = object.__new__(self._type)  # several times faster than a frozen __init__
            item.__dict__.update(zip(self._names, row, strict=True))
            yield item

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: Any) -> Any:
        return tuple(self)[index]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        return repr(tuple(self))
