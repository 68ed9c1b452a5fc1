"""Makes a worker's stages. The CPU prepares each one while the one before it runs."""

import hashlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from ..engines import Device
from ..plan.applications import is_application, starts_a_program
from ..plan.fit import first_runnable, is_peer_copy, skip_reason
from ..plan.model import ProbeSpec
from ..stages.base import Stage
from ..stages.registry import Recipe, recipe_for
from ..stages.sabotage import FlipOneBit
from ..stages.setting import Setting
from .protocol import Assignment

_AHEAD = 2  # stages: one may take longer to prepare than the one before it takes to run


class StageSupply:
    def __init__(
        self,
        assignment: Assignment,
        device: Device,
        patiently: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """Raises UsageError if a stage does not fit this GPU. The first worker tries them all."""
        self._plan, self._device = assignment.plan, device
        self._patiently = patiently
        self._recipes = _recipes(assignment, device)
        flips = self._plan.flip_bit == assignment.gpu.index
        first = first_runnable(self._plan.stages, assignment.gpu.capability, assignment.gpu_count)
        self._flip_at = first if flips else None
        self._coming = [position for position in assignment.positions if position in self._recipes]
        self._background = ThreadPoolExecutor(1)
        self._precomputed: dict[int, Future[None]] = {}
        self._precompute(1)
        tried = self._recipes if 0 in assignment.positions else self._coming
        needs = {position: self._recipes[position].memory_bytes() for position in tried}
        device.reserve(max((needs[position] for position in self._coming), default=0))

    def stage(self, position: int, peer: int | None) -> Stage:
        self._coming = [each for each in self._coming if each >= position]
        self._precompute(1)
        spec = self._plan.stages[position]
        if is_application(spec):
            with self._patiently():
                wait([self._precomputed[position]])
        self._precomputed.pop(position).result()
        recipe = self._recipes.pop(position)
        self._device.begin(spec, peer)
        saboteur = FlipOneBit() if position == self._flip_at else None
        stage = recipe.stage(replace(recipe.setting, peer=peer, saboteur=saboteur))
        self._coming.remove(position)
        self._precompute(0 if is_application(spec) else _AHEAD)  # theirs would take all CPUs
        if isinstance(spec, ProbeSpec):  # it needs the CPU to itself
            wait(self._precomputed.values())
        return stage

    def _precompute(self, count: int) -> None:
        for position in self._coming[:count]:
            if position not in self._precomputed:
                recipe = self._recipes[position]
                self._precomputed[position] = self._background.submit(recipe.precompute)


def _recipes(assignment: Assignment, device: Device) -> dict[int, Recipe]:
    plan, recipes, seed = assignment.plan, {}, 0
    phase = _phase_of(assignment.host) if plan.pulse_phase is None else plan.pulse_phase
    scratch = Path(assignment.scratch) if assignment.scratch else None
    for position, spec in enumerate(plan.stages):
        seed += not is_peer_copy(spec)  # whose number differs from host to host
        skipped = skip_reason(spec, assignment.gpu.capability, assignment.gpu_count)
        if not (skipped or starts_a_program(spec)):
            setting = Setting(device, seed, pulse_phase=phase, scratch=scratch)
            recipes[position] = recipe_for(spec, setting)
    return recipes


def _phase_of(host: str) -> float:
    return int.from_bytes(hashlib.sha256(host.encode()).digest()[:4], "big") / 2**32
