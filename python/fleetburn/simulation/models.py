"""The simulated cards. Their figures are plausible ones for a rehearsal, not measurements."""

from dataclasses import dataclass

from ..plan.model import PrecisionName
from ..plan.simulation import ModelName


@dataclass(frozen=True)
class Model:
    name: str
    pci_id: str
    capability: int
    multiprocessors: int
    memory_gib: int
    power_w: float
    clock_mhz: float  # under load
    memory_clock_mhz: float
    pcie_generation: int
    fp16_tflops: float
    fp32_tflops: float
    fp64_tflops: float
    hbm: bool = False  # only such cards have a memory temperature, and MIG
    data_centre: bool = True  # the others have no serial number and no ECC

    def tflops(self, precision: PrecisionName) -> float:
        tensor_share = {"bf16": 1.0, "fp16": 1.0, "tf32": 0.5, "fp8": 1.8, "int8": 1.8}
        if precision in tensor_share:
            return self.fp16_tflops * tensor_share[precision]
        return self.fp32_tflops if precision == "fp32" else self.fp64_tflops


MODELS: dict[ModelName, Model] = {
    "h100": Model(
        "NVIDIA H100 80GB HBM3", "2330", 90, 132, 80, 700, 1380, 2619, 5, 680, 51, 56, hbm=True
    ),
    "a100": Model(
        "NVIDIA A100-SXM4-80GB", "20b2", 80, 108, 80, 400, 1275, 1593, 4, 255, 19, 19, hbm=True
    ),
    "l40s": Model("NVIDIA L40S", "26b9", 89, 142, 48, 350, 1650, 9001, 4, 210, 45, 1.2),
    "t4": Model("Tesla T4", "1eb8", 75, 40, 16, 70, 900, 5001, 3, 31, 4, 0.25),
    "rtx4090": Model(
        "NVIDIA GeForce RTX 4090",
        "2684",
        89,
        128,
        24,
        450,
        2600,
        10501,
        4,
        160,
        54,
        1.2,
        data_centre=False,
    ),
}
