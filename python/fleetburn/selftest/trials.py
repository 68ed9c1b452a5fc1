"""Runs every stage once untouched, and once with each fault."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, get_args

from ..engines import CannotRunError, Device
from ..errors import UsageError
from ..plan import model
from ..plan.fit import is_peer_copy, skip_reason, stage_name
from ..plan.model import StageSpec
from ..record import Mismatch
from ..stages.base import Go, Stage, Work
from ..stages.compute import ComputeStage
from ..stages.gemm import GemmStage
from ..stages.pulse import PulseStage
from ..stages.registry import Recipe, recipe_for
from ..stages.setting import Setting
from ..verdict.results import describe
from .faults import FAULTS, Fault, Planted, Planter

Outcome = Literal["clean", "located", "skipped", "false alarm", "missed", "misplaced"]

_RUN_S = 0.3  # untouched, or once a fault is planted
_LONGEST_WAIT_S = 60  # for a chance to plant it
# Small products, since each wrong one is compared on the CPU. The pulse stage has full-size ones.
_SMALL_RING = model.MemoryAmount(size_bytes=2**30)
_SEARCHES: tuple[model.Code, ...] = ("gru", "gst")
_EDGES = 1_000_000
STAGES: tuple[StageSpec, ...] = (
    *(
        model.GemmSpec(_RUN_S, precision, size=2048, memory=_SMALL_RING)
        for precision in get_args(model.PrecisionName)
    ),
    *(model.ComputeSpec(_RUN_S, work) for work in get_args(model.ComputeWork)),
    *(model.MemorySpec(_RUN_S, access) for access in get_args(model.Access)),
    *(model.LinkSpec(_RUN_S, direction) for direction in get_args(model.Direction)),
    model.PulseSpec(_RUN_S, (10.0,)),
    *(model.ProbeSpec(_RUN_S, probe) for probe in get_args(model.Probe)),
    *(model.ApplicationSpec(_RUN_S, code, _EDGES) for code in _SEARCHES),
)
WITHOUT_OPERANDS = ("memory", "probe-launch", "probe-cpu")


@dataclass(frozen=True)
class Trial:
    stage: str
    fault: str | None  # None: untouched
    outcome: Outcome
    detail: str

    @property
    def passed(self) -> bool:
        return self.outcome in ("clean", "located", "skipped")


def trials(device: Device, peer: int | None) -> Iterator[Trial]:
    """Raises UsageError if the GPU has too little memory free."""
    device.reserve(device.usable_bytes)
    for seed, spec in enumerate(STAGES):
        name = stage_name(spec, device.capability)
        if lacking := skip_reason(spec, device.capability, gpus=1 + (peer is not None)):
            yield Trial(name, None, "skipped", lacking)
            continue
        recipe = recipe_for(spec, Setting(device, seed, peer if is_peer_copy(spec) else None))
        if recipe.memory_bytes() > device.usable_bytes:
            raise UsageError(f"only {device.free_bytes // 2**20} MiB of its memory are free")
        try:
            recipe.precompute()
            yield _untouched(name, spec, recipe)
        except CannotRunError as reason:
            yield Trial(name, None, "skipped", str(reason))
            continue
        for fault in FAULTS:
            if not (fault.in_operand and name.startswith(WITHOUT_OPERANDS)):
                yield _with_fault(name, spec, recipe, fault)


def _stage(spec: StageSpec, recipe: Recipe, planter: Planter | None) -> Stage:
    recipe.setting.device.begin(spec, recipe.setting.peer)
    return recipe.stage(replace(recipe.setting, saboteur=planter))


def _untouched(name: str, spec: StageSpec, recipe: Recipe) -> Trial:
    total = sum(_stage(spec, recipe, None).run(Go(_RUN_S, time.time()), lambda: False), Work())
    if total.wrong:
        return Trial(name, None, "false alarm", describe(total.mismatches[0]))
    return Trial(name, None, "clean" if total.checked else "missed", f"{total.checked} checked")


def _with_fault(name: str, spec: StageSpec, recipe: Recipe, fault: Fault) -> Trial:
    planter, total, since_s = Planter(fault), Work(), 0.0
    stage = _stage(spec, recipe, planter)
    needed = 2 if fault.every_time else 1

    def over() -> bool:
        return total.wrong >= needed or since_s >= _RUN_S

    # Stopping checks whatever is left, as at the end of a burn.
    while not over() and total.seconds < _LONGEST_WAIT_S:
        for work in stage.run(Go(_RUN_S, time.time()), over):
            total += work
            since_s += work.seconds if planter.planted else 0
    if not planter.planted:
        return Trial(name, fault.name, "missed", "the stage gave no chance to plant it")
    if not total.mismatches:
        return Trial(name, fault.name, "missed", f"none of {total.checked} results was wrong")
    located = _located(stage, fault, planter.planted, total.mismatches[0])
    return Trial(
        name, fault.name, "located" if located else "misplaced", describe(total.mismatches[0])
    )


def _located(stage: Stage, fault: Fault, planted: Planted, mismatch: Mismatch) -> bool:
    if fault.in_operand and isinstance(stage, GemmStage | PulseStage):
        # The last element of the right operand reaches only a product's last column.
        return {each.column for each in mismatch.examples} == {stage.ring.shape.size - 1}
    if fault.in_operand and isinstance(stage, ComputeStage):
        return len(mismatch.multiprocessors) == stage.workload.multiprocessors  # all share it
    if fault.in_operand and stage.workload.name == "probe-pairs":
        return mismatch.last_offset == planted.last_offset  # the last atom's own energy, and more
    return planted.is_described_by(mismatch)
