"""Defines the stage type `compute`."""

from dataclasses import dataclass
from typing import Literal, get_args

from ...model.simulation import SimulatedCard
from ...model.stage import StageSpec

ComputeWork = Literal["fma", "fma64", "integer", "special", "shared"]
KERNEL = f"{__package__}:compute"


@dataclass(frozen=True)
class ComputeSpec(StageSpec):
    work: ComputeWork
    kind: Literal["compute"] = "compute"

    about = "FMA, integer, special-function and shared-memory work; a fault names its SM"
    variant_key, variants = "work", get_args(ComputeWork)
    kernels = (KERNEL,)

    @property
    def rate_unit(self) -> str:
        return {"integer": "TOP/s", "special": "GOP/s", "shared": "GB/s"}.get(self.work, "TFLOP/s")

    def simulated_rate(self, card: SimulatedCard) -> float:
        if self.work == "fma64":
            return 0.54 * card.fp64_tflops
        ratios = {"fma": 1, "integer": 0.45, "special": 62.5, "shared": 403}
        return ratios[self.work] * card.fma_tflops
