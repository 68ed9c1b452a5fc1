"""Times the inner loop of molecular dynamics, from a tiny system to one that fills the GPU."""

import itertools
import math
import zlib

import numpy as np

from ...model.memory_amount import MemoryAmount
from ...model.record import Ballot, Mismatch
from ...numerics import Array
from ..base import Stage, Work
from ..budget import MIB, too_little_memory
from ..context import FaultTarget, InjectedFault, StageContext, StageFactory
from .definition import ProbeSpec
from .engine import PairEngine
from .liquid import ATOMS, NEIGHBOURS, Copies, forces, new_cell
from .rounds import ProbeResult, ProbeStage, Quantity, Round
from .sums import SumChecker

_SYSTEMS: tuple[Copies, ...] = (
    *((1, 1, 1), (3, 1, 1), (3, 2, 2), (4, 3, 3)),
    *((5, 5, 4), (7, 7, 6), (10, 10, 10), (15, 20, 10)),
)
_SEED = 0  # fixed, so that runs of different profiles can be compared
_ATOM_BYTES = 32 + 4 * NEIGHBOURS
_CELL_BYTES = 4 * MIB
_ATOMS_PER_MEASUREMENT, _MAX_LAUNCHES = 8_000_000, 200


class PairsFactory(StageFactory[ProbeSpec]):
    def _fitting(self) -> list[int]:
        """Return the running total of memory for the systems that fit, from the smallest up."""
        device = self.context.device
        needs = [_CELL_BYTES + _atoms(copies) * _ATOM_BYTES for copies in _SYSTEMS]
        if needs[0] > device.usable_bytes:
            raise too_little_memory("the pair probe", needs[0], MemoryAmount(), device)
        return [total for total in itertools.accumulate(needs) if total <= device.usable_bytes]

    def memory_bytes(self) -> int:
        return self._fitting()[-1]

    def precompute(self) -> None:
        super().precompute()
        self._cell = new_cell(_SEED)
        self._exact, self._tolerance = forces(self._cell.atoms)

    def stage(self, context: StageContext) -> ProbeStage:
        device, checker = context.device, SumChecker(context, "force")
        systems = _SYSTEMS[: len(self._fitting())]
        pairs = context.engines(__package__).Pairs
        engines: dict[int, PairEngine] = {
            _atoms(copies): pairs(device, self._cell, copies) for copies in systems
        }
        if context.injector:
            atoms = engines[ATOMS].atoms
            context.injector.operand(FaultTarget(atoms, 0, atoms.size, 4))
        bits = self._expected_bits(engines[ATOMS])
        question = f"atoms {zlib.crc32(self._cell.atoms.data):08x}"
        ballots = [Ballot(question, f"{zlib.crc32(bits.data):08x}")]

        def one_round() -> Round:
            for atoms, engine in engines.items():
                # Keep it odd: multiplying by an even number would lose a force's top bit.
                launches = min(_ATOMS_PER_MEASUREMENT // atoms, _MAX_LAUNCHES) | 1
                rate = launches * atoms * NEIGHBOURS / engine.run(launches) / 1e9
                checks = checker.check(engine.sums, bits, launches)
                if ballots and not checks.wrong:
                    checks += Work(ballots=(ballots.pop(),))
                quantity = Quantity("pairs", "kernel", "Gpairs/s", atoms, "atoms")
                yield ProbeResult(checks, {quantity: rate})

        workload = context.workload(self.spec, f"{NEIGHBOURS} neighbours")
        return ProbeStage(workload, one_round, device, on_one_core=False)

    def matches_operand_fault(self, stage: Stage, fault: InjectedFault, mismatch: Mismatch) -> bool:
        return mismatch.last_offset == fault.last_offset  # the last atom's own energy is wrong

    def _expected_bits(self, engine: PairEngine) -> Array:
        """Return the expected bits: the GPU's own, where they are near the CPU's answer."""
        engine.run(1)
        first = engine.sums.read(0, 16 * ATOMS).view(np.float32).reshape(ATOMS, -1)
        near = np.abs(first - self._exact) <= self._tolerance
        return np.where(near, first, self._exact.astype(np.float32)).view(np.uint32)


def _atoms(copies: Copies) -> int:
    return ATOMS * math.prod(copies)
