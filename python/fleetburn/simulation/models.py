"""The simulated cards. Their figures are plausible ones for a rehearsal, not measurements."""

from dataclasses import dataclass

from ..plan.simulation import ModelName

# On the H100, whatever the input's size.
_APPLICATION_RATES = {
    "GMS": 150,
    "LMR": 100,
    "LMC": 200,
    "GRU": 1,
    "GST": 100,
    "program": 1,
    "DCG": 50_000,
    "NST": 200,
    "RFL": 300_000,
    "SPT": 300_000,
    "LGT": 10_000,
}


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
    memory_gbs: float
    hbm: bool = False  # only such cards have a memory temperature, MIG and NVLink
    data_centre: bool = True  # the others have no serial number and no ECC

    def rate(self, stage: str) -> float:
        """In the stage's own unit."""
        tensor, fma = self.fp16_tflops, 1.26 * self.fp32_tflops
        if (code := stage.partition("-")[0]) in _APPLICATION_RATES:
            return _APPLICATION_RATES[code] * self.fp32_tflops / 52
        pcie = 50 * 2.0 ** (self.pcie_generation - 5)
        return {
            "gemm-fp64": self.fp64_tflops,
            "gemm-fp32": self.fp32_tflops,
            "gemm-tf32": 0.53 * tensor,
            "gemm-fp16": 0.96 * tensor,
            "gemm-bf16": tensor,
            "gemm-fp8": 1.72 * tensor,
            "gemm-int8": 2.05 * tensor,
            "pulse": tensor,
            "compute-fma": fma,
            "compute-fma64": 0.54 * self.fp64_tflops,
            "compute-integer": 0.45 * fma,
            "compute-special": 62.5 * fma,
            "compute-shared": 403 * fma,
            "memory-sequential": self.memory_gbs,
            "memory-strided": 0.95 * self.memory_gbs,
            "memory-random": 0.69 * self.memory_gbs,
            "links-to-gpu": pcie,
            "links-from-gpu": pcie,
            "links-both": 1.7 * pcie,
            "links-peer": 7 * pcie if self.hbm else 0.8 * pcie,
            "probe-pairs": 4 * fma,
            "probe-copies": pcie,
            **dict.fromkeys(("probe-launch", "probe-cpu", "probe-overlap"), 1.0),
        }[stage]


MODELS: dict[ModelName, Model] = {
    "h100": Model(
        "NVIDIA H100 80GB HBM3",
        "2330",
        90,
        132,
        80,
        700,
        1380,
        2619,
        5,
        680,
        52,
        56,
        3230,
        hbm=True,
    ),
    "a100": Model(
        "NVIDIA A100-SXM4-80GB",
        "20b2",
        80,
        108,
        80,
        400,
        1275,
        1593,
        4,
        255,
        19,
        19,
        1850,
        hbm=True,
    ),
    "l40s": Model("NVIDIA L40S", "26b9", 89, 142, 48, 350, 1650, 9001, 4, 210, 45, 1.2, 800),
    "t4": Model("Tesla T4", "1eb8", 75, 40, 16, 70, 900, 5001, 3, 31, 4, 0.25, 280),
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
        950,
        data_centre=False,
    ),
}
