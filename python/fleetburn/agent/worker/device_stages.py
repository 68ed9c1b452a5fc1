"""Makes a worker's stages. The CPU prepares each one while the one before it runs."""

import hashlib
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...backends.device import Device
from ...plan.fit import flip_position
from ...stages.base import Stage
from ...stages.context import StageContext, StageFactory, factory_for
from ...stages.flip_bit import FlipOneBit
from .protocol import Assignment

_AHEAD = 2  # stages: one may take longer to prepare than the one before it takes to run


class DeviceStages:
    def __init__(
        self,
        assignment: Assignment,
        device: Device,
        heartbeats: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """Raise UsageError if a stage does not fit this GPU. The first worker checks all stages."""
        self._plan, self._device = assignment.plan, device
        self._heartbeats = heartbeats
        self._factories = _factories(assignment, device)
        gpu = assignment.gpu
        self._flip_at = flip_position(self._plan, gpu.index, gpu.capability, assignment.gpu_count)
        self._coming = [each for each in assignment.positions if each in self._factories]
        self._background = ThreadPoolExecutor(1)
        self._precomputed: dict[int, Future[None]] = {}
        self._precompute(1)
        tried = self._factories if 0 in assignment.positions else self._coming
        needs = {position: self._factories[position].memory_bytes() for position in tried}
        device.reserve(max((needs[position] for position in self._coming), default=0))

    def stage(self, position: int, peer: int | None) -> Stage:
        self._coming = [each for each in self._coming if each >= position]
        self._precompute(1)
        spec = self._plan.stages[position]
        if spec.is_application:
            with self._heartbeats():
                wait([self._precomputed[position]])
        self._precomputed.pop(position).result()
        factory = self._factories.pop(position)
        self._device.begin(spec, peer)
        injector = FlipOneBit() if position == self._flip_at else None
        stage = factory.stage(replace(factory.context, peer=peer, injector=injector))
        self._coming.remove(position)
        self._precompute(0 if spec.is_application else _AHEAD)  # their inputs would take all CPUs
        if spec.needs_idle_cpu:
            wait(self._precomputed.values())
        return stage

    def _precompute(self, count: int) -> None:
        for position in self._coming[:count]:
            if position not in self._precomputed:
                factory = self._factories[position]
                self._precomputed[position] = self._background.submit(factory.precompute)


def _factories(assignment: Assignment, device: Device) -> dict[int, StageFactory[Any]]:
    plan, factories, seed = assignment.plan, {}, 0
    phase = _phase_of(assignment.host) if plan.pulse_phase is None else plan.pulse_phase
    scratch = Path(assignment.scratch) if assignment.scratch else None
    for position, spec in enumerate(plan.stages):
        # Hosts differ in their peer copies and collectives, but must have the same seeds.
        seed += spec.scope == "gpu" and spec.peer_hop is None and not spec.shares_seed
        skipped = spec.skip_reason(assignment.gpu.capability, assignment.gpu_count)
        if not (skipped or spec.starts_program or spec.has_ranks(assignment.gpu_count)):
            context = StageContext(device, seed, pulse_phase=phase, scratch=scratch)
            factories[position] = factory_for(spec, context)
    return factories


def _phase_of(host: str) -> float:
    return int.from_bytes(hashlib.sha256(host.encode()).digest()[:4], "big") / 2**32
