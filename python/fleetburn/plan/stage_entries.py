"""Parses what users write of stages: a profile's entries, and the words of `--stages`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ..errors import UsageError
from ..model.stage import StageSpec
from ..model.stage_types import is_application_name, stage_names, stage_types
from ..parsing import values
from ..parsing.documents import kind_of


def stage_word(value: Any) -> str:
    """Parse a kind of stage, an application's code, or one stage's name."""
    if is_application_name(values.word(value)):
        return values.word(value)
    selectors = [word for each in stage_types() for word in each.selectors()]
    return str(values.choice(dict.fromkeys([*selectors, *stage_names()]))(value))


def stage_entry(value: Any) -> tuple[StageSpec, ...]:
    """Return the stages that one entry of a profile stands for."""
    types = {word.lower(): each for each in stage_types() for word in each.catalog()}
    kind = kind_of(value, types)
    return types[kind].from_profile(kind, value)


def refuse_name_clashes(stages: Iterable[StageSpec]) -> None:
    """Refuse different applications of one name, since reports know a stage only by its name."""
    first: dict[str, StageSpec] = {}
    for stage in (each for each in stages if each.is_application):
        name, work = stage.stage_name(), replace(stage, duration_s=0)
        if first.setdefault(name.lower(), work) != work:
            raise UsageError(
                f"stages: two different stages are both called {name}; "
                "rename a file or a program, or make them alike"
            )
