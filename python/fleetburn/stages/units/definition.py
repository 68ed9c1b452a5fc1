"""Defines the stage type `units`. It checks results, and has no rate."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, get_args

from ...model.stage import StageSpec

UnitsWork = Literal[
    "tensor",
    "tensor-bursts",
    "tensor-mma",
    "convert",
    "half",
    "functions",
    "warp",
    "registers",
    "atomics",
    "l2",
    "bulk",
    "cluster",
]

VOLTA, TURING, AMPERE, ADA, HOPPER = 70, 75, 80, 89, 90


class Kernel(NamedTuple):
    file: str
    oldest_capability: int = VOLTA

    @property
    def source(self) -> str:
        return f"{__package__}:{self.file}"


KERNELS: dict[UnitsWork, Kernel] = {
    "tensor": Kernel("tensor", TURING),
    "tensor-bursts": Kernel("tensor", TURING),
    "tensor-mma": Kernel("tensor", TURING),
    "convert": Kernel("numbers"),
    "half": Kernel("numbers"),
    "functions": Kernel("numbers"),
    "warp": Kernel("lanes"),
    "registers": Kernel("lanes"),
    "atomics": Kernel("traffic"),
    "l2": Kernel("traffic"),
    "bulk": Kernel("traffic", HOPPER),
    "cluster": Kernel("traffic", HOPPER),
}


@dataclass(frozen=True)
class UnitsSpec(StageSpec):
    work: UnitsWork
    kind: Literal["units"] = "units"

    about = "tensor chains, conversions, shuffles, atomics, L2 and more; a fault names its SM"
    variant_key, variants = "work", get_args(UnitsWork)
    shares_seed = True
    kernels = tuple(dict.fromkeys(kernel.source for kernel in KERNELS.values()))

    def skip_reason(self, capability: int | None, gpus: int) -> str | None:
        oldest = KERNELS[self.work].oldest_capability
        if capability and capability < oldest:
            return f"it needs compute capability {oldest / 10}, and this GPU has {capability / 10}"
        return None
