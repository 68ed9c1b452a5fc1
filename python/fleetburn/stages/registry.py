"""Which recipe makes which kind of stage."""

from collections.abc import Callable
from typing import Any, Protocol

from ..plan.model import Probe, StageSpec
from .applications.search import SearchRecipe
from .base import Stage
from .compute import ComputeRecipe
from .gemm import GemmRecipe
from .links import LinkRecipe
from .memory import MemoryRecipe
from .probes.copies import CopiesRecipe
from .probes.cpu import CpuRecipe
from .probes.launch import LaunchRecipe
from .probes.overlap import OverlapRecipe
from .probes.pairs import PairsRecipe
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


_Maker = Callable[[Any, Setting], Recipe]
_PROBES: dict[Probe, _Maker] = {
    "pairs": PairsRecipe,
    "launch": LaunchRecipe,
    "cpu": CpuRecipe,
    "overlap": OverlapRecipe,
    "copies": CopiesRecipe,
}
_RECIPES: dict[str, _Maker] = {
    "gemm": GemmRecipe,
    "compute": ComputeRecipe,
    "memory": MemoryRecipe,
    "links": LinkRecipe,
    "pulse": PulseRecipe,
    "probe": lambda spec, setting: _PROBES[spec.of](spec, setting),
    "application": SearchRecipe,  # the others start a program, and need no device
}


def recipe_for(spec: StageSpec, setting: Setting) -> Recipe:
    return _RECIPES[spec.kind](spec, setting)
