"""A simulated GPU as its worker sees it. It has its model's memory, and uses next to none."""

from ..engines import (
    Buffer,
    Clock,
    ComputeEngine,
    ComputeShape,
    DriverEngine,
    FarEnd,
    GemmEngine,
    PairEngine,
    PatternEngine,
    SearchEngine,
)
from ..numerics.digest import DigestWeights
from ..numerics.graphs import Graph
from ..numerics.liquid import Cell, Copies
from ..numerics.operands import Shape
from ..numerics.precision import Precision
from ..plan.model import ComputeWork, Plan, StageSpec
from .engines import COMPUTE_SHAPE, ArrayBuffer, SimulatedCompute, SimulatedGemm, SimulatedPatterns
from .models import MODELS
from .probes import SimulatedCores, SimulatedDriver, SimulatedPairs
from .search import SimulatedSearch
from .silicon import Silicon

_SHAPE = Shape(size=32, inner=64, period=7)
_BUFFER_BYTES = 8192
_MOST_EDGES = 4000
_CONTEXT_BYTES = _RESERVE_BYTES = 256 * 2**20


class SimulatedDevice:
    library = SimulatedGemm.library

    def __init__(self, plan: Plan, host: str, index: int, gpu_count: int, board: str) -> None:
        assert plan.simulation
        self._silicon = Silicon(plan, host, index, gpu_count, board)
        self.cores, model = SimulatedCores(), self._silicon.model
        self.capability, self.multiprocessors = model.capability, model.multiprocessors
        self.has_fast_fp64 = model.hbm
        self._over_nvlink = [model.hbm and MODELS[name].hbm for name in plan.simulation.models]
        self.free_bytes = model.memory_gib * 2**30 - _CONTEXT_BYTES
        self.usable_bytes = self.free_bytes - _RESERVE_BYTES

    def reserve(self, size: int) -> None:
        if size > self.usable_bytes:
            raise MemoryError("the stages asked for more than there is")

    def begin(self, spec: StageSpec, peer: int | None) -> None:
        self._silicon.begin(spec, peer)

    def warm(self, spec: StageSpec) -> None:
        """It has nothing to compile."""

    def buffer(self, size: int) -> Buffer:
        return ArrayBuffer(_BUFFER_BYTES)

    def host_buffer(self, size: int, pinned: bool) -> Buffer:
        slowness = (1 if pinned else 4) * (1.3 if self.cores.node == "far" else 1)
        return ArrayBuffer(_BUFFER_BYTES, slowness)

    def far_end(self, peer: int | None, size: int, count: int) -> FarEnd:
        route = "NVLink" if peer is not None and self._over_nvlink[peer] else "PCIe"
        return FarEnd(tuple(self.buffer(size) for _ in range(count)), f"{route} (simulated)")

    def gemm_shape(self, planned: Shape) -> Shape:
        return _SHAPE

    def gemm(
        self, precision: Precision, shape: Shape, pairs: int, slots: int, weights: DigestWeights
    ) -> GemmEngine:
        return SimulatedGemm(self._silicon, precision, shape, weights)

    def compute_shape(self, work: ComputeWork) -> ComputeShape:
        return COMPUTE_SHAPE

    def compute(self, work: ComputeWork) -> ComputeEngine:
        return SimulatedCompute(self._silicon, work)

    def patterns(self) -> PatternEngine:
        return SimulatedPatterns(self._silicon)

    def pairs(self, cell: Cell, copies: Copies) -> PairEngine:
        return SimulatedPairs(self._silicon, cell, copies)

    def graph_edges(self, planned: int) -> int:
        return min(planned, _MOST_EDGES)

    def search(self, graph: Graph, results: int) -> SearchEngine:
        return SimulatedSearch(self._silicon, graph, results)

    def driver(self) -> DriverEngine:
        return SimulatedDriver(self._silicon)

    def clock(self, started_at: float) -> Clock:
        return _LoadClock(self._silicon, started_at)


class _LoadClock:
    """It follows the GPU's own time under load, so a busy CPU changes nothing."""

    def __init__(self, silicon: Silicon, started_at: float) -> None:
        self._silicon, self._offset = silicon, started_at - silicon.state.loaded_s

    def now(self) -> float:
        return self._offset + self._silicon.state.loaded_s

    def idle_until(self, moment: float) -> None:
        # A microsecond more, since Unix time is too coarse to land on a moment exactly.
        self._silicon.spend(max(0.0, moment - self.now()) + 1e-6, loaded=False)
