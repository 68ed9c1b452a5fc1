"""Holds what the definitions of `application` and `program` share."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from ...model.stage import COMMON_KEYS, StageSpec
from ...parsing import values

LONGEST_NAME = 40
_LONGEST_TEXT = 4096
SHARED_KEYS: Mapping[str, values.Parser[Any]] = {**COMMON_KEYS, "noisy": values.boolean}


@dataclass(frozen=True)
class ExternalSpec(StageSpec):
    """Such a stage is named after its input, so no list of names can be given in advance."""

    is_application = True

    @classmethod
    def each_variant(cls, duration_s: float = 1) -> tuple[StageSpec, ...]:
        return ()

    @classmethod
    def rate_names(cls, declared: Collection[str]) -> list[str]:
        return list(filter(cls.has_name, declared))


def bounded_text(value: Any) -> str:
    if not isinstance(value, str) or not 0 < len(value) <= _LONGEST_TEXT or "\0" in value:
        values.refuse(value, f"text of 1 to {_LONGEST_TEXT} characters; quote it")
    return str(value)
