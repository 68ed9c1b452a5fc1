"""A simulated host as the supervisor sees it."""

import contextlib
import itertools
import math
import random
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..hardware import HardwareError, Machine, Sample
from ..plan.simulation import Reading, Simulation, Throttle, Xid
from ..record import Health, HostFacts, Identity
from .board import GpuState, create_board, gpu_state
from .models import MODELS

_IDLE, _POWER_CAP = 0x1, 0x4
_HEATING_S = 20


@contextlib.contextmanager
def simulated_machine(simulation: Simulation, host: str) -> Iterator[Machine]:
    count = len(simulation.models)
    with tempfile.TemporaryDirectory(prefix="fleetburn-", ignore_cleanup_errors=True) as folder:
        board = Path(folder, "board")
        create_board(board, count)
        gpus = tuple(
            SimulatedSensors(simulation, host, index, gpu_state(board, index))
            for index in range(count)
        )
        facts = HostFacts(count, server_model="simulated", driver="simulated")
        yield Machine(facts, gpus, clock_speed=simulation.speed, board=str(board))


class SimulatedSensors:
    def __init__(self, simulation: Simulation, host: str, index: int, state: GpuState) -> None:
        self._model = model = MODELS[simulation.models[index]]
        self._state = state
        self._random = random.Random(f"{simulation.seed}/{host}/{index}")
        faults = simulation.faults_of(index)
        self._readings: dict[str, Reading] = {f.name: f for f in faults if isinstance(f, Reading)}
        # Like NVML's events, these sensors never deliver an Xid from before they were opened.
        self._xids = [f.code for f in faults if isinstance(f, Xid) and f.when == "during"]
        self._event_shares = {_POWER_CAP: 1.0}
        for fault in faults:
            if isinstance(fault, Throttle):
                bits = (1 << n for n in range(64) if fault.bits >> n & 1)
                self._event_shares.update(dict.fromkeys(bits, fault.share))
        self._pulses = itertools.cycle((1.3, 0.2))
        unique = uuid.uuid5(uuid.NAMESPACE_OID, f"{host}/{index}")
        self.identity = Identity(
            index=index,
            uuid=f"GPU-{unique}",
            name=model.name,
            pci_address=f"0000:{0x10 + index:02x}:00.0",
            pci_id=model.pci_id,
            serial=f"SIM{unique.int % 10**10:010d}" if model.data_centre else None,
            vbios="simulated",
            capability=model.capability,
            memory_bytes=model.memory_gib * 2**30,
            default_power_limit_w=model.power_w,
            core_limit_c=87,
            memory_limit_c=95 if model.hbm else None,
            shutdown_c=95,
        )

    def sample(self) -> Sample:
        self._answer()
        model, loaded, loaded_s = self._model, self._state.loaded, self._state.loaded_s
        core_c = round(self._noisy(68 - 33 * math.exp(-loaded_s / _HEATING_S)))
        limit_w = self._reading("power_limit_w", model.power_w) or model.power_w
        shares = self._event_shares
        active = sum(bit for bit, share in shares.items() if self._random.random() < share)
        return Sample(
            core_c=self._reading("core_c", core_c),
            memory_c=self._reading("memory_c", core_c + 4 if model.hbm else None),
            power_w=self._noisy(limit_w * (0.995 if loaded else 0.12)),
            sm_clock_mhz=round(self._noisy(model.clock_mhz)) if loaded else 345,
            memory_clock_mhz=model.memory_clock_mhz,
            event_bits=active if loaded else _IDLE,
            event_counters_s={bit: share * loaded_s for bit, share in shares.items()},
        )

    def instant_power_w(self) -> float | None:
        """Only asked for during pulses, whose halves take turns here at any speed."""
        return self._noisy(self._model.power_w * next(self._pulses))

    def health(self) -> Health:
        self._answer()
        model = self._model
        ecc = 0 if model.data_centre else None
        remap = 0 if model.data_centre and model.capability >= 80 else None
        healthy = {
            "ecc_corrected": ecc,
            "ecc_uncorrected": ecc,
            "remap_pending": remap,
            "remap_failed": remap,
            "pcie_width": 16,
            "pcie_generation": model.pcie_generation if self._state.loaded_s else 1,
            "pcie_replays": 0,
            "recovery_action": 0,
            "mig": 0 if model.hbm else None,
        }
        readings = {name: self._reading(name, value) for name, value in healthy.items()}
        busy = self._reading("busy", 0)
        return Health(
            **{name: _whole(value) for name, value in readings.items()},
            power_limit_w=self._reading("power_limit_w", model.power_w),
            processes=None if busy is None else ("a simulated job",) * bool(busy),
        )

    def free_bytes(self) -> int | None:
        return self.identity.memory_bytes

    def new_xids(self) -> list[int]:
        if not self._state.loaded_s:
            return []
        codes, self._xids = self._xids, []
        return codes

    def _answer(self) -> None:
        if self._state.lost:
            raise HardwareError("lost", "it has fallen off the simulated bus")

    def _reading(self, name: str, healthy: float | None) -> Any:
        fault = self._readings.get(name)
        if fault is not None and self._state.loaded_s:
            return fault.after
        return healthy if fault is None or fault.healthy_before else fault.before

    def _noisy(self, value: float) -> float:
        return value * self._random.gauss(1, 0.01)


def _whole(value: float | None) -> int | None:
    return None if value is None else int(value)
