"""Models a simulated GPU's time and faults, which all of its engines share."""

import contextlib
import math
import os
import random
import threading
import time
from collections.abc import Iterator

import numpy as np

from ...model.plan import Plan
from ...model.simulation import Corrupt, Crash, Hang, Lost, Slow, Spell
from ...model.stage import StageSpec
from ...numerics import Array
from ..device import Timing
from ..hardware import HardwareError
from .fault_time import fault_time_s
from .models import MODELS
from .state_file import gpu_state

_UNITS_PER_STAGE = 12  # at least
_NOISE = 0.01
_CATCH_UP_S = 0.05  # how much real time, lost to a busy CPU, may be made up
_CRASH_STATUS = 70
_PEER_STAGE = "links-peer"


class SimulatedGpu:
    def __init__(self, plan: Plan, host: str, index: int, gpu_count: int, state_file: str) -> None:
        assert plan.simulation
        self.host_models = [MODELS[name] for name in plan.simulation.models]
        self.model = self.host_models[index]
        self.state = gpu_state(state_file, index)
        self.state.worker = os.getpid()
        self._faults = plan.simulation.faults_of(index)
        self._speed, self._gpu_count = plan.simulation.speed, gpu_count
        self._random = random.Random(f"{plan.simulation.seed}/{host}/{index}/work")
        self._quality = self._random.gauss(1, 0.003)
        self._fault_at_s = fault_time_s(plan, self.model.capability, gpu_count)
        corruptions = (fault for fault in self._faults if isinstance(fault, Corrupt))
        self._once = [fault for fault in corruptions if fault.how in ("bit", "nan")]
        self._due: list[Corrupt] = []
        self._free_at = 0.0
        if plan.simulation.hangs_at_start(index, "cuda"):
            threading.Event().wait()

    def begin(self, spec: StageSpec, peer: int | None) -> None:
        names = (None, *spec.selected_by(self.model.capability))
        self._spells = [f for f in self._faults if isinstance(f, Spell) and f.stage in names]
        self._began_at_s = self.state.loaded_s
        here = [
            fault
            for fault in self._faults
            if isinstance(fault, Slow | Corrupt)
            and fault.stage in names
            and fault.peer in (None, peer)
        ]
        slowings = (fault.factor for fault in here if isinstance(fault, Slow))
        self.speed_factor: float = max(math.prod(slowings), 1e-12)
        self._rate = spec.simulated_rate(self.model) * self._quality * self.speed_factor
        self._corruptions = [fault for fault in here if isinstance(fault, Corrupt)]
        self.persistent_faults = {fault.how for fault in self._corruptions}
        self._arm([f for f in self._once if f in here and (f.stage, f.peer) != (None, None)])
        # Units must be few enough to leave the CPU idle, and many enough to judge each stage.
        self._unit_s = min(max(0.2, 0.02 * self._speed), self._own_seconds(spec) / _UNITS_PER_STAGE)
        if spec.simulated_batches:
            self._unit_s = self._own_seconds(spec) / spec.simulated_batches
        self.state.loaded = False

    @contextlib.contextmanager
    def without_peer_access(self) -> Iterator[None]:
        """Suspend the faults of the peer path: those that name a peer, or the peer copies."""
        with_access = self.persistent_faults
        own = (f for f in self._corruptions if f.peer is None and f.stage != _PEER_STAGE)
        self.persistent_faults = {fault.how for fault in own}
        yield
        self.persistent_faults = with_access

    def work(self, units: float, amount: float) -> Timing:
        """Spend the time of `units` units, and time the `amount` of work at the model's rate."""
        self.spend(units * self._unit_s, loaded=True)
        rate = self._rate * self._random.uniform(1 - _NOISE, 1 + _NOISE)
        for spell in self._spells:
            if self.state.loaded_s - self._began_at_s <= spell.duration:
                rate *= spell.factor
        return Timing(units * self._unit_s, amount / rate)

    def spend(self, seconds: float, loaded: bool) -> None:
        state, now = self.state, time.monotonic()
        self._free_at = max(self._free_at, now - _CATCH_UP_S) + seconds / self._speed
        state.loaded = loaded
        time.sleep(max(0.0, self._free_at - now))
        before_s, state.loaded_s = state.loaded_s, state.loaded_s + seconds
        if before_s < self._fault_at_s <= state.loaded_s:
            self._start_faults()

    def corrupt(self, words: Array) -> None:
        """Apply any corruption that is due to a result, given as unsigned integers."""
        if "always" in self.persistent_faults:
            words[0] ^= 1
        for fault in list(self._due):
            place, ones = self._random.randrange(len(words)), np.iinfo(words.dtype).max
            if fault.how == "bit":
                words[place] ^= 1 << self._random.randrange(8 * words.itemsize)
            elif words[place] != ones:
                words[place] = ones  # a NaN in either floating-point format
            else:
                continue
            self._due.remove(fault)

    def _own_seconds(self, spec: StageSpec) -> float:
        return spec.duration_s / spec.turns(self._gpu_count)

    def _arm(self, faults: list[Corrupt]) -> None:
        self._due += faults
        self._once = [fault for fault in self._once if fault not in faults]

    def _start_faults(self) -> None:
        self._arm([fault for fault in self._once if (fault.stage, fault.peer) == (None, None)])
        for fault in self._faults:
            if isinstance(fault, Hang) and fault.library == "nvml":
                self.state.nvml_hangs = True
            elif isinstance(fault, Hang):
                threading.Event().wait()
            if isinstance(fault, Crash):
                os._exit(_CRASH_STATUS)
            if isinstance(fault, Lost):
                self.state.lost = True
                raise HardwareError("crash", "unspecified launch failure")
