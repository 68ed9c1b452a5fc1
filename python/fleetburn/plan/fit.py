"""What a plan becomes on one host's GPUs."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..errors import UsageError
from .applications import application_name
from .model import (
    ApplicationSpec,
    ComputeSpec,
    GemmSpec,
    LinkSpec,
    MemorySpec,
    Plan,
    PrecisionName,
    ProbeSpec,
    ProgramSpec,
    PulseSpec,
    StageSpec,
    total_seconds,
)

# The first compute capability that has each precision. 90 is 9.0.
_FIRST_WITH: dict[PrecisionName, int] = {"fp16": 70, "int8": 75, "tf32": 80, "bf16": 80, "fp8": 89}


def has_precision(capability: int, precision: PrecisionName) -> bool:
    return capability >= _FIRST_WITH.get(precision, 0)


def best_precision(
    capability: int, candidates: Sequence[PrecisionName] = ("bf16", "fp16", "fp32")
) -> PrecisionName:
    """By default BF16, or the format that loads an older card hardest."""
    return next(name for name in candidates if has_precision(capability, name))


def stage_name(spec: StageSpec, capability: int) -> str:
    match spec:
        case GemmSpec():
            return f"gemm-{spec.precision or best_precision(capability)}"
        case ComputeSpec():
            return f"compute-{spec.work}"
        case MemorySpec():
            return f"memory-{spec.access}"
        case LinkSpec():
            return f"links-{spec.direction}"
        case PulseSpec():
            return "pulse"
        case ProbeSpec():
            return f"probe-{spec.of}"
        case ApplicationSpec() | ProgramSpec():
            return application_name(spec)


def stage_words(spec: StageSpec, capability: int) -> set[str]:
    """What a user may call it, in lower case: by its kind, its code or its whole name."""
    name = stage_name(spec, capability).lower()
    return {
        "applications" if spec.kind == "application" else spec.kind,
        name,
        name.partition("-")[0],
    }


def is_peer_copy(spec: StageSpec) -> bool:
    return isinstance(spec, LinkSpec) and spec.direction == "peer"


def turns(spec: StageSpec, gpus: int) -> int:
    """How many shares a stage's time falls into. GPUs would slow each other's use of the host."""
    uses_host = isinstance(spec, LinkSpec) or (isinstance(spec, ProbeSpec) and spec.of != "pairs")
    return gpus if uses_host else 1


def skip_reason(spec: StageSpec, capability: int | None, gpus: int) -> str | None:
    if is_peer_copy(spec) and gpus < 2:
        return "it needs a second GPU"
    precision = spec.precision if isinstance(spec, GemmSpec) else None
    if precision and capability and not has_precision(capability, precision):
        return (
            f"{precision} needs compute capability {_FIRST_WITH[precision] / 10}, "
            f"and this GPU has {capability / 10}"
        )
    return None


def first_runnable(stages: Sequence[StageSpec], capability: int | None, gpus: int) -> int | None:
    """Of those whose results we see."""
    ours = (each for each in enumerate(stages) if not isinstance(each[1], ProgramSpec))
    return next((n for n, spec in ours if not skip_reason(spec, capability, gpus)), None)


def scaled(stages: Sequence[StageSpec], total_s: float) -> tuple[StageSpec, ...]:
    factor = total_s / total_seconds(stages)
    return tuple(replace(stage, duration_s=stage.duration_s * factor) for stage in stages)


def fit_to_host(plan: Plan, capabilities: Mapping[int, int | None]) -> Plan:
    """Gives each pair of GPUs a stage, and the time of a stage that none can run to the others.

    `capabilities` has the GPUs of the run, by index. Raises UsageError if one cannot take part.
    """
    count = len(capabilities)
    if not count or not plan.stages:
        return plan
    for index, capability in capabilities.items():
        _refuse_if_unfit(plan, index, capability, count)
    stages: list[StageSpec] = []
    for spec in plan.stages:
        if all(skip_reason(spec, capability, count) for capability in capabilities.values()):
            stages.append(replace(spec, duration_s=0.0))
        elif isinstance(spec, LinkSpec) and is_peer_copy(spec):
            share_s = spec.duration_s / (count - 1)
            stages += [replace(spec, duration_s=share_s, hop=hop) for hop in range(1, count)]
        else:
            stages.append(spec)
    return replace(plan, stages=scaled(stages, plan.duration_s))


def _refuse_if_unfit(plan: Plan, index: int, capability: int | None, count: int) -> None:
    reasons = [skip_reason(spec, capability, count) for spec in plan.stages]
    for spec, reason in zip(plan.stages, reasons, strict=True):
        if reason and isinstance(spec, GemmSpec) and spec.required:
            raise UsageError(f"GPU {index}: {reason}; choose another precision, or other GPUs")
    if all(reasons):
        raise UsageError(f"GPU {index} can run no stage of this profile: {reasons[0]}")
