"""What healthy cards are known to do. docs/findings.md gives the source of each figure."""

from ..record import Identity

# Sustained TFLOP/s on normal operands at default power, by PCI device ID and the rate's name.
# A data sheet is no pass mark, so only measurements belong here.
_KNOWN = {
    ("2330", "gemm-bf16"): 680.0,  # H100 SXM
    ("2335", "gemm-bf16"): 652.0,  # H200 SXM
    ("20b2", "gemm-bf16"): 252.0,  # A100 SXM 80GB
    ("20f1", "gemm-bf16"): 209.0,  # A100 PCIe 40GB
    ("20b5", "gemm-bf16"): 209.0,  # A100 PCIe 80GB, which has more power: at least as fast
}

# 16-bit tensor operations for each clock and SM, by compute capability.
_PER_CLOCK = {70: 1024, 75: 1024, 80: 2048, 86: 1024, 89: 1024, 90: 4096}


def known_rate(gpu: Identity, rate_name: str) -> float | None:
    return _KNOWN.get((gpu.pci_id or "", rate_name))


def operations_per_clock(gpu: Identity, rate_name: str) -> float | None:
    peak = _PER_CLOCK.get(gpu.capability or 0)
    if peak is None or rate_name not in ("gemm-bf16", "gemm-fp16"):
        return None
    return peak / 2 if "GeForce" in gpu.name else peak  # they accumulate in FP32 at half rate
