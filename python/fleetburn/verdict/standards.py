"""What a rate can be held against when it has no peer."""

from typing import NamedTuple

from ..known_rates import known_rate
from ..record import GpuRecord, StageResult
from .limits import Limits

# 16-bit tensor operations for each clock and SM, by compute capability.
_PER_CLOCK = {70: 1024, 75: 1024, 80: 2048, 86: 1024, 89: 1024, 90: 4096}
_LANE_GBS = {1: 0.25, 2: 0.5, 3: 0.985, 4: 1.97, 5: 3.94, 6: 7.56}  # by PCIe generation


class Ceiling(NamedTuple):
    """The most that the hardware could do. Far under it is worth a warning, but proves nothing."""

    rate: float
    of: str
    percent: float


def expected_figure(gpu: GpuRecord, stage: StageResult, limits: Limits) -> tuple[str, float] | None:
    if declared := limits.expected_rates and limits.expected_rates.get(stage.workload.name.lower()):
        return "the declared figure", declared
    known = known_rate(gpu.identity, gpu.before.power_limit_w, stage.workload)
    return None if known is None else ("this model's known figure", known)


def ceiling(gpu: GpuRecord, stage: StageResult, limits: Limits) -> Ceiling | None:
    workload, link = stage.workload, gpu.under_load
    if workload.name in ("gemm-bf16", "gemm-fp16") and workload.standard and stage.sm_clock_mhz:
        per_clock: float = _PER_CLOCK.get(gpu.identity.capability or 0, 0)
        if "GeForce" in gpu.identity.name:
            per_clock /= 2  # they accumulate in FP32 at half rate
        rate = per_clock * workload.multiprocessors * stage.sm_clock_mhz.mean / 1e6
        return Ceiling(rate, "its clock", limits.work_per_clock_percent) if rate else None
    if workload.is_copy and link:
        # Both at once are held only to what one direction allows: many hosts manage little more.
        rate = _LANE_GBS.get(link.pcie_generation or 0, 0) * (link.pcie_width or 0)
        if workload.peer is not None and not workload.over_nvlink:
            rate /= 2  # it may have to cross two links in turn
        return Ceiling(rate, "its PCIe link", limits.link_use_percent) if rate else None
    return None
