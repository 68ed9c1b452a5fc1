"""Profiles: named lists of stages, built in or from a user's file."""

import pkgutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from ..errors import UsageError
from . import values
from .documents import fields, file_or_mapping, items, kind_of, parse_yaml
from .model import GemmSpec, Operands, PrecisionName, StageSpec

BUILT_IN = ("quick", "acceptance", "soak")
STAGE_KINDS = {"gemm": "matrix products into a ring over all free memory, each checked bit for bit"}
# What the rates of those stages are called.
RATE_NAMES = tuple(f"gemm-{name}" for name in get_args(PrecisionName))


@dataclass(frozen=True)
class Profile:
    name: str
    description: str
    stages: tuple[StageSpec, ...]


def precision(value: Any) -> PrecisionName | None:
    name = values.choice(("auto", *get_args(PrecisionName)))(value)
    return None if name == "auto" else name


def load_profile(source: Any) -> Profile:
    """By its name, from a file, or from a mapping."""
    name = values.word(source)
    if name in BUILT_IN:
        content = pkgutil.get_data(__package__, f"profiles/{name}.yml")
        return _profile(name, parse_yaml(content or b""))
    if not isinstance(source, str | Path):
        return _profile("custom", source)
    if name.isidentifier() and not Path(source).exists():
        values.refuse(source, f"a profile or a file; {values.suggestion(name, BUILT_IN)}")
    name = "custom" if str(source).startswith("{") else Path(source).name
    return file_or_mapping(lambda document: _profile(name, document))(source)


def _profile(name: str, document: Any) -> Profile:
    parsed = fields(document, {"description": _text, "stages": items(_stage)}, ["stages"])
    if not parsed["stages"]:
        raise UsageError("stages: list at least one")
    return Profile(name, parsed.get("description", ""), parsed["stages"])


def _text(value: Any) -> str:
    return str(value) if isinstance(value, str) else values.refuse(value, "text")


def _stage(value: Any) -> StageSpec:
    kind_of(value, STAGE_KINDS)
    parsers: dict[str, values.Parser[Any]] = {
        "kind": values.word,
        "duration": values.duration,
        "precision": precision,
        "operands": values.choice(get_args(Operands)),
    }
    parsed = fields(value, parsers, ["duration"])
    return GemmSpec(duration_s=parsed.pop("duration"), **parsed)
