"""Which class runs which kind of stage."""

from collections.abc import Callable

from ..hardware import Device
from ..plan.model import StageSpec
from .base import Stage
from .gemm import GemmStage

_STAGES: dict[str, Callable[[StageSpec, Device], Stage]] = {"gemm": GemmStage}


def prepare_stage(spec: StageSpec, device: Device) -> Stage:
    return _STAGES[spec.kind](spec, device)
