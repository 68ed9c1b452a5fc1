"""Defines the stage type `memory`."""

from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

from ...model.memory_amount import ALL_FREE, Access, MemoryAmount, memory_amount
from ...model.simulation import SimulatedCard
from ...model.stage import StageSpec


@dataclass(frozen=True)
class MemorySpec(StageSpec):
    access: Access
    memory: MemoryAmount = ALL_FREE
    kind: Literal["memory"] = "memory"

    about = "patterns over all free memory, read in three orders; a fault gives address and bits"
    profile_keys: ClassVar = {"memory": memory_amount}
    variant_key, variants = "access", get_args(Access)
    kernels = ("sweep",)
    rate_unit = "GB/s"
    has_operands = False

    def simulated_rate(self, card: SimulatedCard) -> float:
        return {"sequential": 1, "strided": 0.95, "random": 0.69}[self.access] * card.memory_gbs
