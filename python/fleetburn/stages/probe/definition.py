"""Defines the stage type `probe`, which has many `measures` instead of one rate."""

from dataclasses import dataclass
from typing import ClassVar, Literal, get_args

from ...model.simulation import SimulatedCard
from ...model.stage import StageSpec

Probe = Literal["pairs", "launch", "cpu", "overlap", "copies"]
PAIRS_KERNEL = f"{__package__}:pairs"

_SIMULATED_ROUNDS = 7
_BATCHES_PER_ROUND = {"pairs": 8, "launch": 21, "cpu": 3, "overlap": 10, "copies": 29}


@dataclass(frozen=True)
class ProbeSpec(StageSpec):
    of: Probe
    kind: Literal["probe"] = "probe"

    about = "what a driver can slow: a real kernel, launches, CPU time, overlap and copies by size"
    variant_key, variants = "of", get_args(Probe)
    kernels = ("count", PAIRS_KERNEL, "sweep")
    needs_idle_cpu = True
    measure_notes: ClassVar = {
        "probe-pairs": "A molecular-dynamics kernel, by the number of atoms. More is better. "
        "Small systems show the cost of a launch, and large ones the compiled code.",
        "probe-launch": "The time that a call to the driver takes. Less is better. “p99” is the "
        "time that one call in 100 exceeds, and “busy” means with other work on all CPU cores or "
        "on core 0.",
        "probe-cpu": "The CPU time that a launch takes, where less is better, "
        "and the share of the CPU that is left for other work, where more is.",
        "probe-overlap": "How much of one piece of work is hidden behind another. "
        "At 100% they run fully at once.",
        "probe-copies": "Copies between host and GPU, by size. More is better. "
        "“far” is memory on another NUMA node than the GPU's.",
    }

    def turns(self, gpus: int) -> int:
        return 1 if self.of == "pairs" else gpus  # the others use the host's CPUs and memory

    @property
    def has_noisy_measures(self) -> bool:
        return self.of != "pairs"  # it times only the GPU, and a pause would let that cool

    @property
    def has_operands(self) -> bool:
        return self.of not in ("launch", "cpu")

    def simulated_rate(self, card: SimulatedCard) -> float:
        return {"pairs": 4 * card.fma_tflops, "copies": card.pcie_gbs}.get(self.of, 1.0)

    @property
    def simulated_batches(self) -> int:
        return _SIMULATED_ROUNDS * _BATCHES_PER_ROUND[self.of]
