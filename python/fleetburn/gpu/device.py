"""A real GPU as its worker sees it.

Loading CuPy, creating a context and making a stage's operands each take about a second, so they
run side by side: nothing here waits for CUDA, or imports CuPy, before it has to.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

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
from ..hardware import HardwareError
from ..numerics.digest import DigestWeights
from ..numerics.graphs import Graph
from ..numerics.liquid import Cell, Copies
from ..numerics.operands import Shape
from ..numerics.precision import Precision
from ..plan.model import ComputeWork, StageSpec
from ..record import Identity
from .cores import HostCores
from .driver import create_context

if TYPE_CHECKING:
    from .cuda import Context

_RESERVE_BYTES = 256 * 2**20  # the driver loads kernels on first use, and needs room for them
_KERNELS = {
    "compute": ["compute"],
    "memory": ["sweep"],
    "links": ["sweep"],
    "probe": ["count", "pairs", "sweep"],
    "application": ["count", "digest", "search"],
}


class CudaDevice:
    def __init__(
        self, gpu: Identity, peers: Sequence[Identity] = (), nvml_lib_path: str | None = None
    ) -> None:
        self._gpu, self._peers, self._nvml_lib_path = gpu, peers, nvml_lib_path
        # CUDA's numbers are not NVML's, so only the UUID will do.
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(each.uuid for each in (gpu, *peers))
        threading.Thread(target=create_context, daemon=True).start()
        self._opening = ThreadPoolExecutor(1).submit(_open, gpu.uuid)
        self._stage_parts = contextlib.ExitStack()
        self.cores = HostCores(gpu.pci_address)
        self.capability = gpu.capability or self._context.capability

    @property
    def _context(self) -> "Context":
        return self._opening.result()

    @property
    def library(self) -> str:
        from .compiler import compiler_version, with_its_runtime

        return with_its_runtime(compiler_version(), self.capability)

    @property
    def multiprocessors(self) -> int:
        return self._context.multiprocessors

    @property
    def has_fast_fp64(self) -> bool:
        return self._context.has_fast_fp64

    @property
    def free_bytes(self) -> int:
        return self._context.free_bytes

    @property
    def usable_bytes(self) -> int:
        share = 2 if self._context.shares_system_memory else 1
        return max(0, self.free_bytes // share - _RESERVE_BYTES)

    def reserve(self, size: int) -> None:
        self._opening.result()
        from .buffers import Arena

        self._arena = Arena(size)

    def begin(self, spec: StageSpec, peer: int | None) -> None:
        self._stage_parts.close()
        self._arena.clear()

    def warm(self, spec: StageSpec) -> None:
        capability = self._context.capability
        from .compiler import compile_kernel

        for name in _KERNELS[spec.kind]:
            compile_kernel(name, capability)

    def buffer(self, size: int) -> Buffer:
        return self._arena.take(size)

    def host_buffer(self, size: int, pinned: bool) -> Buffer:
        from . import buffers

        return buffers.pinned(size) if pinned else buffers.pageable(size)

    def far_end(self, peer: int | None, size: int, count: int) -> FarEnd:
        from . import far_end, nvml

        if peer is None:
            return far_end.in_host(self._gpu, size, count)
        position = [each.index for each in self._peers].index(peer)
        nvml.start(self._nvml_lib_path)
        joined = far_end.in_peer(self._gpu, self._peers[position], position + 1, size, count)
        return self._stage_parts.enter_context(joined)

    def gemm_shape(self, planned: Shape) -> Shape:
        return planned

    def gemm(
        self, precision: Precision, shape: Shape, pairs: int, slots: int, weights: DigestWeights
    ) -> GemmEngine:
        from .compiler import compile_kernel
        from .cublaslt import Matmul
        from .gemm import CudaGemm

        with ThreadPoolExecutor(1) as background:  # each loads a large library
            background.submit(compile_kernel, "digest", self._context.capability)
            matmul = Matmul(precision, shape, self.capability)
        self._stage_parts.callback(matmul.close)
        return CudaGemm(matmul, precision, shape, pairs, slots, weights, self._arena)

    def compute_shape(self, work: ComputeWork) -> ComputeShape:
        from .compute import compute_shape

        return compute_shape(work, self._context)

    def compute(self, work: ComputeWork) -> ComputeEngine:
        from .compute import CudaCompute

        return CudaCompute(work, self._context, self._arena)

    def patterns(self) -> PatternEngine:
        from .patterns import CudaPatterns

        return CudaPatterns()

    def pairs(self, cell: Cell, copies: Copies) -> PairEngine:
        from .pairs import CudaPairs

        return CudaPairs(cell, copies, self._arena)

    def graph_edges(self, planned: int) -> int:
        return planned

    def search(self, graph: Graph, results: int) -> SearchEngine:
        from .search import CudaSearch

        return CudaSearch(graph, results, self._context, self._arena)

    def driver(self) -> DriverEngine:
        from .driver_calls import CudaDriverCalls

        return CudaDriverCalls(self._context, self._arena, self.cores)

    def clock(self, started_at: float) -> Clock:
        return _SteadyClock()

    @contextlib.contextmanager
    def explained_errors(self) -> Iterator[None]:
        """Turn the errors of CUDA and its libraries into ones that say who is to blame."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - raised again
            self._opening.result()  # if CUDA never started, that is the cause
            from .cuda import explained

            raise explained(error) from None


class _SteadyClock:
    def __init__(self) -> None:
        self._offset = time.time() - time.perf_counter()

    def now(self) -> float:
        return time.perf_counter() + self._offset

    def idle_until(self, moment: float) -> None:
        time.sleep(max(0.0, moment - self.now()))


def _open(uuid: str) -> "Context":
    try:
        from .cuda import open_context
    except ImportError as error:
        reason = " ".join(str(error).split())
        raise HardwareError("driver", f"CuPy does not load ({reason}); reinstall it") from None
    return open_context(uuid)
