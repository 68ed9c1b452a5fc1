from dataclasses import dataclass
from typing import ClassVar, Literal

from fleetburn.model.stage import StageSpec
from fleetburn.parsing import values


@dataclass(frozen=True)
class EchoSpec(StageSpec):
    data: Literal["random", "counting"]
    kib: int = 8
    kind: Literal["echo"] = "echo"

    about = "stores bytes and reads them back"
    profile_keys: ClassVar = {"kib": values.integer(1, 8)}
    variant_key, variants = "data", ("random", "counting")
    rate_unit = "Mwords/s"
    has_operands = False

    def simulated_rate(self, card):
        return card.memory_gbs / 10
