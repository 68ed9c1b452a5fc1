"""Lists the simulated cards. Their figures are plausible, but are not measurements."""

from ...model.simulation import ModelName, SimulatedCard

# fmt: off
MODELS: dict[ModelName, SimulatedCard] = {
    # The columns are the name and PCI ID, then: compute capability, SMs, GiB, watts, SM MHz,
    # memory MHz, PCIe generation, TFLOP/s in FP16, FP32 and FP64, and memory GB/s.
    "h100": SimulatedCard("NVIDIA H100 80GB HBM3", "2330",
        90, 132, 80, 700, 1380,  2619, 5, 680, 52,   56, 3230, hbm=True),
    "a100": SimulatedCard("NVIDIA A100-SXM4-80GB", "20b2",
        80, 108, 80, 400, 1275,  1593, 4, 255, 19,   19, 1850, hbm=True),
    "l40s": SimulatedCard("NVIDIA L40S", "26b9",
        89, 142, 48, 350, 1650,  9001, 4, 210, 45,  1.2,  800),
    "t4": SimulatedCard("Tesla T4", "1eb8",
        75,  40, 16,  70,  900,  5001, 3,  31,  4, 0.25,  280),
    "rtx4090": SimulatedCard("NVIDIA GeForce RTX 4090", "2684",
        89, 128, 24, 450, 2600, 10501, 4, 160, 54,  1.2,  950, data_centre=False),
}
# fmt: on
