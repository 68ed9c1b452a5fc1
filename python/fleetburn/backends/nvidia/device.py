"""Implements `Device` for a real GPU.

Loading CuPy, creating a context and making a stage's operands each take about a second, so they run
in parallel: nothing here waits for CUDA, or imports CuPy, before it has to.
"""

import contextlib
import os
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from ...model.record import Identity
from ...model.stage import StageSpec
from ..device import Buffer, Clock, FarEnd, PatternEngine
from ..hardware import HardwareError
from .driver import create_context
from .host.cores import HostCores

if TYPE_CHECKING:
    from .cuda import CudaContext

_RESERVE_BYTES = 256 * 2**20  # the driver loads kernels on first use, and needs room for them


class CudaDevice:
    is_simulated = False

    def __init__(
        self, gpu: Identity, peers: Sequence[Identity] = (), nvml_lib_path: str | None = None
    ) -> None:
        self._gpu, self._peers, self._nvml_lib_path = gpu, peers, nvml_lib_path
        # CUDA and NVML may number the GPUs differently, so select them by UUID.
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(each.uuid for each in (gpu, *peers))
        threading.Thread(target=create_context, daemon=True).start()
        self._opening = ThreadPoolExecutor(1).submit(_open, gpu.uuid)
        self.stage_cleanups = contextlib.ExitStack()
        self.cores = HostCores(gpu.pci_address)
        self.capability = gpu.capability or self.cuda.capability

    @property
    def cuda(self) -> "CudaContext":
        return self._opening.result()

    @property
    def library(self) -> str:
        from .compiler import compiler_version, describe_toolchain

        return describe_toolchain(compiler_version(), self.capability)

    @property
    def multiprocessors(self) -> int:
        return self.cuda.multiprocessors

    @property
    def has_fast_fp64(self) -> bool:
        return self.cuda.has_fast_fp64

    @property
    def free_bytes(self) -> int:
        return self.cuda.free_bytes

    @property
    def usable_bytes(self) -> int:
        share = 2 if self.cuda.shares_system_memory else 1
        return max(0, self.free_bytes // share - _RESERVE_BYTES)

    def reserve(self, size: int) -> None:
        self._opening.result()
        from .buffers import Arena

        self.arena = Arena(size)

    def begin(self, spec: StageSpec, peer: int | None) -> None:
        self.stage_cleanups.close()
        self.arena.clear()

    def compile_kernels(self, spec: StageSpec) -> None:
        capability = self.cuda.capability
        from .compiler import compile_kernel

        for name in spec.kernels:
            compile_kernel(name, capability)

    def buffer(self, size: int) -> Buffer:
        return self.arena.take(size)

    def host_buffer(self, size: int, pinned: bool) -> Buffer:
        from . import buffers

        return buffers.pinned(size) if pinned else buffers.pageable(size)

    def far_end(self, peer: int | None, size: int, count: int) -> FarEnd:
        from . import far_end
        from .monitoring import nvml

        if peer is None:
            return far_end.in_host(self._gpu, size, count)
        position = [each.index for each in self._peers].index(peer)
        nvml.start(self._nvml_lib_path)
        joined = far_end.in_peer(self._gpu, self._peers[position], position + 1, size, count)
        return self.stage_cleanups.enter_context(joined)

    def patterns(self) -> PatternEngine:
        from .patterns import CudaPatterns

        return CudaPatterns()

    def clock(self, started_at: float) -> Clock:
        return _SteadyClock()

    @contextlib.contextmanager
    def explained_errors(self) -> Iterator[None]:
        """Convert CUDA's errors to HardwareErrors, which blame the card or the software."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - raised again
            self._opening.result()  # if CUDA never started, that is the cause
            from .cuda import translate_error

            raise translate_error(error) from None


class _SteadyClock:
    def __init__(self) -> None:
        self._offset = time.time() - time.perf_counter()

    def now(self) -> float:
        return time.perf_counter() + self._offset

    def idle_until(self, moment: float) -> None:
        time.sleep(max(0.0, moment - self.now()))


def _open(uuid: str) -> "CudaContext":
    try:
        from .cuda import open_context
    except ImportError as error:
        reason = " ".join(str(error).split())
        raise HardwareError("driver", f"CuPy does not load ({reason}); reinstall it") from None
    return open_context(uuid)
