"""The same arithmetic on every SM, held against the CPU's."""

import zlib
from collections import deque
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from numpy.random import default_rng

from ..engines import ComputeBatch
from ..numerics.arithmetic import ARITHMETIC
from ..numerics.comparison import compare
from ..numerics.precision import Array
from ..plan.model import ComputeSpec
from ..record import Ballot, Mismatch
from .base import MAX_EXAMINED, Go, Stopped, Work
from .budget import MIB
from .pacing import Pacer
from .setting import Setting, Target

_MEMORY_BYTES = 16 * MIB  # two batches of results, from up to a thousand SMs
_TURN = 33  # threads from launch to launch, so that each value meets each warp and lane


class ComputeRecipe:
    def __init__(self, spec: ComputeSpec, setting: Setting) -> None:
        self.spec, self.setting = spec, setting
        self.arithmetic = ARITHMETIC[spec.work]

    def memory_bytes(self) -> int:
        return _MEMORY_BYTES

    def precompute(self) -> None:
        self.setting.device.warm(self.spec)
        self.shape = shape = self.setting.device.compute_shape(self.spec.work)
        self.seeds = default_rng(self.setting.seed).integers(0, 2**32, shape.threads, np.uint32)
        self.values = self.arithmetic.values(self.seeds, shape.steps)

    def stage(self, setting: Setting) -> "ComputeStage":
        return ComputeStage(self, setting)


class ComputeStage:
    most_units = 2**30  # rounds

    def __init__(self, recipe: ComputeRecipe, setting: Setting) -> None:
        self._recipe, self._saboteur = recipe, setting.saboteur
        self.engine = setting.device.compute(recipe.spec.work)
        self.engine.seeds.write(0, recipe.seeds)
        if self._saboteur:
            self._saboteur.operand(Target(self.engine.seeds, 0, recipe.seeds.nbytes, 4))
        self._expected: Array | None = None
        self._queued: deque[tuple[int, int]] = deque()
        self._submitted = self._right = self._examined = 0
        self._seen: set[int] = set()
        self._pacer = Pacer()
        settings = f"{recipe.shape.steps} steps a round"
        self.workload = setting.workload(recipe.spec, settings, recipe.arithmetic.unit)
        # The first launch settles the approximate values, and may have to load its kernel.
        self.submit(1)
        self._trial = self.collect().untimed()

    def run(self, go: Go, stopped: Stopped) -> Iterator[Work]:
        yield self._trial
        self._trial = Work()
        yield from self._pacer.run(self, go.duration_s, stopped)

    def submit(self, units: int) -> None:
        self.engine.submit(self._turn(self._submitted), units)
        self._queued.append((self._submitted, units))
        self._submitted += 1

    def collect(self) -> Work:
        (number, rounds), batch = self._queued.popleft(), self.engine.collect()
        recipe, blocks = self._recipe, len(batch.multiprocessors)
        if self._saboteur:
            size, block = batch.results.size // blocks, 2 * blocks // 3
            owner = batch.multiprocessors[block]
            self._saboteur.result(Target(batch.results, block * size, size, 4, owner))
        found = batch.results.read(0, batch.results.size).view(np.uint32).reshape(blocks, -1)
        if self._expected is None:
            self._expected = self._settle(found[:, ::2])
        expected = np.roll(self._expected, -self._turn(number)).repeat(2)
        right = (found == expected).all(axis=1)
        self._right += bool(right.all())
        new = {*np.array(batch.multiprocessors)[right].tolist()} - self._seen
        self._seen |= new
        steps = rounds * recipe.shape.steps * recipe.shape.threads * blocks
        return Work(
            batch.timing.seconds,
            batch.timing.rated_s,
            amount=steps * recipe.arithmetic.per_step,
            produced=blocks,
            checked=blocks,
            wrong=int(np.count_nonzero(~right)),
            mismatches=() if right.all() else self._examine(number, batch, expected, found),
            ballots=self._ballots(self._expected) if right.all() and self._right == 2 else (),
            multiprocessors=tuple(sorted(new)),
        )

    def _turn(self, number: int) -> int:
        return number * _TURN % self._recipe.shape.threads

    def _settle(self, first: Array) -> Array:
        """Special functions are approximate. Most SMs decide, if they are near the CPU."""
        recipe = self._recipe
        median = np.sort(first, axis=0)[len(first) // 2]
        distance = np.abs((median - recipe.values).view(np.int32).astype(np.int64))
        near = distance <= recipe.arithmetic.slack_per_step * recipe.shape.steps
        return np.where(near, median, recipe.values)

    def _ballots(self, values: Array) -> tuple[Ballot, ...]:
        if not self._recipe.arithmetic.slack_per_step:
            return ()  # the CPU has the last word
        question = f"seeds {zlib.crc32(self._recipe.seeds.data):08x}"
        return (Ballot(question, f"{zlib.crc32(values.data):08x}"),)

    def _examine(
        self, number: int, batch: ComputeBatch, expected: Array, found: Array
    ) -> tuple[Mismatch, ...]:
        self._examined += 1
        if self._examined > MAX_EXAMINED:
            return ()
        whole = np.broadcast_to(expected, found.shape)
        mismatch = compare(whole, found, number, "random", batch.results.address, 0)
        blocks = np.flatnonzero((found != expected).any(axis=1))
        # A block that never ran left no SM's number.
        named = {batch.multiprocessors[block] for block in blocks} - {-1}
        examples = tuple(replace(each, row=None, column=None) for each in mismatch.examples)
        return (replace(mismatch, examples=examples, multiprocessors=tuple(sorted(named))),)
