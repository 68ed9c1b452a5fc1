"""Defines the stage type `gemm`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, get_args

from ...model.limits import Limits
from ...model.memory_amount import ALL_FREE, MemoryAmount, memory_amount
from ...model.record import GpuRecord, StageResult
from ...model.simulation import SimulatedCard
from ...model.stage import MODERN_CAPABILITY, Ceiling, StageSpec
from ...parsing import values

PrecisionName = Literal["fp64", "fp32", "tf32", "fp16", "bf16", "fp8", "int8"]
Operands = Literal["mixed", "exact", "uniform"]

# The first compute capability that has each precision. 90 is 9.0.
_FIRST_WITH: dict[PrecisionName, int] = {"fp16": 70, "int8": 75, "tf32": 80, "bf16": 80, "fp8": 89}
# 16-bit tensor operations per clock and SM, by compute capability.
_PER_CLOCK = {70: 1024, 75: 1024, 80: 2048, 86: 1024, 89: 1024, 90: 4096}
_SIZE_STEP, _SMALLEST_SIZE, _LARGEST_SIZE = 256, 1024, 32768
_SIMULATED_TENSOR_RATIOS = {"tf32": 0.53, "fp16": 0.96, "bf16": 1, "fp8": 1.72, "int8": 2.05}


def has_precision(capability: int, precision: PrecisionName) -> bool:
    return capability >= _FIRST_WITH.get(precision, 0)


def best_precision(
    capability: int, candidates: Sequence[PrecisionName] = ("bf16", "fp16", "fp32")
) -> PrecisionName:
    """Return the first candidate that the card has: by default, the one that loads it hardest."""
    return next(name for name in candidates if has_precision(capability, name))


def matrix_size(value: Any) -> int:
    size = values.integer(_SMALLEST_SIZE, _LARGEST_SIZE)(value)
    if size % _SIZE_STEP:
        below = size - size % _SIZE_STEP
        values.refuse(value, f"a multiple of {_SIZE_STEP}; try {below} or {below + _SIZE_STEP}")
    return size


@dataclass(frozen=True)
class GemmSpec(StageSpec):
    precision: PrecisionName | None = None  # None: BF16, or the best that the card has
    operands: Operands = "mixed"
    size: int | None = None  # of a product; None: the tuned one, or less if memory is short
    memory: MemoryAmount = ALL_FREE
    required: bool = False  # refuse a card that lacks the precision, rather than skip the stage
    kind: Literal["gemm"] = "gemm"

    about = "matrix products into a ring over all free memory, each checked bit for bit"
    profile_keys: ClassVar = {
        "operands": values.choice(get_args(Operands)),
        "size": values.optional(matrix_size),
        "memory": memory_amount,
        "required": values.boolean,
    }
    variant_key, variants = "precision", get_args(PrecisionName)

    @classmethod
    def parse_variant(cls, value: Any) -> PrecisionName | None:
        name = values.choice(("auto", *cls.variants))(value)
        return None if name == "auto" else name

    @classmethod
    def default_variants(cls) -> tuple[None]:
        return (None,)

    def precision_on(self, capability: int) -> PrecisionName:
        return self.precision or best_precision(capability)

    def stage_name(self, capability: int = MODERN_CAPABILITY) -> str:
        return f"gemm-{self.precision_on(capability)}"

    def when_named(self) -> "GemmSpec":
        return replace(self, precision=self.precision_on(MODERN_CAPABILITY), required=True)

    def skip_reason(self, capability: int | None, gpus: int) -> str | None:
        if not (self.precision and capability) or has_precision(capability, self.precision):
            return None
        return (
            f"{self.precision} needs compute capability {_FIRST_WITH[self.precision] / 10}, "
            f"and this GPU has {capability / 10}"
        )

    @property
    def refuses_unfit_gpu(self) -> bool:
        return self.required

    @property
    def is_essential(self) -> bool:
        return self.required or self.precision is None

    @property
    def rate_unit(self) -> str:
        return "TOP/s" if self.precision == "int8" else "TFLOP/s"

    @classmethod
    def ceiling(cls, gpu: GpuRecord, stage: StageResult, limits: Limits) -> Ceiling | None:
        workload, clock = stage.workload, stage.sm_clock_mhz
        if not (workload.name in ("gemm-bf16", "gemm-fp16") and workload.standard and clock):
            return None
        per_clock: float = _PER_CLOCK.get(gpu.identity.capability or 0, 0)
        if "GeForce" in gpu.identity.name:
            per_clock /= 2  # they accumulate in FP32 at half rate
        rate = per_clock * workload.multiprocessors * clock.mean / 1e6
        return Ceiling(rate, "its clock", limits.work_per_clock_percent) if rate else None

    @classmethod
    def selftest_stages(cls, duration_s: float) -> tuple["GemmSpec", ...]:
        """Use small products, since each wrong one is compared on the CPU. `pulse` has big ones."""
        memory = MemoryAmount(size_bytes=2**30)
        precisions = get_args(PrecisionName)
        return tuple(cls(duration_s, each, size=2048, memory=memory) for each in precisions)

    def simulated_rate(self, card: SimulatedCard) -> float:
        precision = self.precision_on(card.capability)
        if precision in _SIMULATED_TENSOR_RATIOS:
            return _SIMULATED_TENSOR_RATIOS[precision] * card.fp16_tflops
        return card.fp64_tflops if precision == "fp64" else card.fp32_tflops
