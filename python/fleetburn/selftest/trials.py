"""Runs every stage once untouched, and once with each fault."""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from ..backends.device import CannotRunError, Device
from ..errors import UsageError
from ..model.stage import StageSpec
from ..model.stage_types import stage_types
from ..stages.base import Go, Stage, Work
from ..stages.context import StageContext, StageFactory, factory_for
from ..verdict.rules.results import describe
from .faults import FAULTS, Fault, Planter

Outcome = Literal["clean", "located", "skipped", "false alarm", "missed", "misplaced"]

_RUN_S = 0.3  # untouched, or once a fault is planted
_LONGEST_WAIT_S = 60  # for a chance to plant it


STAGES = tuple(spec for each in stage_types() for spec in each.selftest_stages(_RUN_S))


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
        name = spec.stage_name(device.capability)
        if lacking := spec.skip_reason(device.capability, gpus=1 + (peer is not None)):
            yield Trial(name, None, "skipped", lacking)
            continue
        factory = factory_for(spec, StageContext(device, seed, peer if spec.peer_hop else None))
        if factory.memory_bytes() > device.usable_bytes:
            raise UsageError(f"only {device.free_bytes // 2**20} MiB of its memory are free")
        try:
            factory.precompute()
            yield _untouched(name, spec, factory)
        except CannotRunError as reason:
            yield Trial(name, None, "skipped", str(reason))
            continue
        for fault in FAULTS:
            if spec.has_operands or not fault.in_operand:
                yield _with_fault(name, spec, factory, fault)


def _stage(spec: StageSpec, factory: StageFactory[Any], planter: Planter | None) -> Stage:
    factory.context.device.begin(spec, factory.context.peer)
    return factory.stage(replace(factory.context, injector=planter))


def _untouched(name: str, spec: StageSpec, factory: StageFactory[Any]) -> Trial:
    total = sum(_stage(spec, factory, None).run(Go(_RUN_S, time.time()), lambda: False), Work())
    if total.wrong:
        return Trial(name, None, "false alarm", describe(total.mismatches[0]))
    return Trial(name, None, "clean" if total.checked else "missed", f"{total.checked} checked")


def _with_fault(name: str, spec: StageSpec, factory: StageFactory[Any], fault: Fault) -> Trial:
    planter, total, since_s = Planter(fault), Work(), 0.0
    stage = _stage(spec, factory, planter)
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
    if fault.in_operand:
        located = factory.explains_operand_fault(stage, planter.planted, total.mismatches[0])
    else:
        located = planter.planted.is_described_by(total.mismatches[0])
    return Trial(
        name, fault.name, "located" if located else "misplaced", describe(total.mismatches[0])
    )
