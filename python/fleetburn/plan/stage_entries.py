"""Reads one entry of a profile's list of stages."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, cast, get_args

from ..errors import UsageError
from . import model, values
from .applications import (
    APPLICATIONS,
    application_entry,
    is_application_name,
    program_entry,
)
from .documents import fields, kind_of
from .model import Code, PrecisionName, StageSpec

_SIZE_STEP, _SMALLEST_SIZE, _LARGEST_SIZE = 256, 1024, 32768


def precision(value: Any) -> PrecisionName | None:
    name = values.choice(("auto", *get_args(PrecisionName)))(value)
    return None if name == "auto" else name


def matrix_size(value: Any) -> int:
    size = values.integer(_SMALLEST_SIZE, _LARGEST_SIZE)(value)
    if size % _SIZE_STEP:
        below = size - size % _SIZE_STEP
        values.refuse(value, f"a multiple of {_SIZE_STEP}; try {below} or {below + _SIZE_STEP}")
    return size


def _frequencies(value: Any) -> tuple[float, ...]:
    if isinstance(value, str) and "," in value and ", " not in value:
        raise UsageError("write a list like [1, 10], and decimals with a point")
    return values.several(values.number(0.1, 200, "hz"))(value)


@dataclass(frozen=True)
class _Kind:
    about: str
    build: Callable[..., StageSpec]
    keys: Mapping[str, values.Parser[Any]] = field(default_factory=dict)
    # The key that may list several variants, each of which becomes a stage, and all of those.
    variant_key: str | None = None
    variants: tuple[str, ...] = ()


_KINDS = {
    "gemm": _Kind(
        "matrix products into a ring over all free memory, each checked bit for bit",
        model.GemmSpec,
        {
            "operands": values.choice(get_args(model.Operands)),
            "size": values.optional(matrix_size),
            "memory": values.memory_amount,
            "required": values.boolean,
        },
        "precision",
        get_args(PrecisionName),
    ),
    "compute": _Kind(
        "FMA, integer, special-function and shared-memory work; a fault names its SM",
        model.ComputeSpec,
        {},
        "work",
        get_args(model.ComputeWork),
    ),
    "memory": _Kind(
        "patterns over all free memory, read in three orders; a fault gives address and bits",
        model.MemorySpec,
        {"memory": values.memory_amount},
        "access",
        get_args(model.Access),
    ),
    "links": _Kind(
        "checked copies to and from the host and each other GPU, one GPU at a time",
        model.LinkSpec,
        {},
        "direction",
        get_args(model.Direction),
    ),
    "pulse": _Kind(
        "checked bursts of products, in step on all GPUs of the host",
        model.PulseSpec,
        {"frequencies": _frequencies, "memory": values.memory_amount},
    ),
    "probe": _Kind(
        "what a driver can slow: a real kernel, launches, CPU time, overlap and copies by size",
        model.ProbeSpec,
        {},
        "of",
        get_args(model.Probe),
    ),
}
STAGE_KINDS = {name: kind.about for name, kind in _KINDS.items()}
STAGE_NAMES = tuple(f"{name}-{each}" for name, kind in _KINDS.items() for each in kind.variants)
RATE_NAMES = tuple(name for name in STAGE_NAMES if not name.startswith("probe"))


def stage_word(value: Any) -> str:
    """A kind of stage, an application's code, or one stage's name."""
    if is_application_name(values.word(value)):
        return values.word(value)
    known = (*STAGE_KINDS, "applications", "program", *APPLICATIONS, *STAGE_NAMES)
    word: str = values.choice(known)(value)
    return word


def stage_entry(value: Any) -> tuple[StageSpec, ...]:
    """The stages that the entry stands for. They share its duration."""
    name = kind_of(value, (*_KINDS, *APPLICATIONS, "program"))
    if name == "program":
        return program_entry(value)
    if name in APPLICATIONS:
        return application_entry(cast(Code, name), value)
    kind = _KINDS[name]
    parsers: dict[str, values.Parser[Any]] = {
        "kind": values.word,
        "duration": values.duration,
        **kind.keys,
    }
    if kind.variant_key is None:
        given = fields(value, parsers, ["duration"])
        return (kind.build(given.pop("duration"), **given),)

    one = precision if name == "gemm" else values.choice(kind.variants)
    parsers[kind.variant_key] = lambda listed: (
        kind.variants if values.word(listed) == "all" else values.several(one)(listed)
    )
    given = fields(value, parsers, ["duration"])
    variants = given.pop(kind.variant_key, (None,) if name == "gemm" else kind.variants)
    share_s = given.pop("duration") / len(variants)
    return tuple(kind.build(share_s, variant, **given) for variant in variants)
