"""Defines the stage type `pulse`."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from ...errors import UsageError
from ...model.memory_amount import ALL_FREE, MemoryAmount, memory_amount
from ...model.simulation import SimulatedCard
from ...model.stage import StageSpec
from ...parsing import values


def _frequencies(value: Any) -> tuple[float, ...]:
    if isinstance(value, str) and "," in value and ", " not in value:
        raise UsageError("write a list like [1, 10], and decimals with a point")
    return values.several(values.number(0.1, 200, "hz"))(value)


@dataclass(frozen=True)
class PulseSpec(StageSpec):
    frequencies: tuple[float, ...] = (50.0, 10.0, 4.0, 1.0)  # in Hz
    memory: MemoryAmount = ALL_FREE
    kind: Literal["pulse"] = "pulse"

    about = "checked bursts of products, in step on all GPUs of the host"
    profile_keys: ClassVar = {"frequencies": _frequencies, "memory": memory_amount}
    samples_instant_power = True

    @classmethod
    def selftest_stages(cls, duration_s: float) -> tuple["PulseSpec"]:
        return (cls(duration_s, (10.0,)),)

    def simulated_rate(self, card: SimulatedCard) -> float:
        return card.fp16_tflops
