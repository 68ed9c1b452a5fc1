"""Which recipe makes which kind of stage."""

from collections.abc import Callable
from typing import Any, Protocol

from ..plan.model import StageSpec
from .base import Stage
from .compute import ComputeRecipe
from .gemm import GemmRecipe
from .links import LinkRecipe
from .memory import MemoryRecipe
from .pulse import PulseRecipe
from .setting import Setting


class Recipe(Protocol):
    """A stage in three steps, so that the slow one can run while the stage before it does."""

    setting: Setting

    def memory_bytes(self) -> int:
        """Raises UsageError if the stage does not fit."""

    def precompute(self) -> None:
        """The CPU's part. For any thread."""

    def stage(self, setting: Setting) -> Stage:
        """The GPU's part. The setting may differ from the first in its peer and its saboteur."""


_RECIPES: dict[str, Callable[[Any, Setting], Recipe]] = {
    "gemm": GemmRecipe,
    "compute": ComputeRecipe,
    "memory": MemoryRecipe,
    "links": LinkRecipe,
    "pulse": PulseRecipe,
}


def recipe_for(spec: StageSpec, setting: Setting) -> Recipe:
    return _RECIPES[spec.kind](spec, setting)
