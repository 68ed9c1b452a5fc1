"""A real GPU as its worker sees it.

Loading CuPy, creating a context and making a stage's operands each take about a second, so they
run side by side: nothing here waits for CUDA before it has to.
"""

import contextlib
import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

from ..hardware import GemmEngine, HardwareError
from ..numerics.digest import DigestWeights
from ..numerics.precision import Precision
from ..numerics.reference import OperandPair, Shape
from ..record import Identity
from .driver import create_context

if TYPE_CHECKING:
    from .cuda import Context

_GEMM_SIZE = 8192


class CudaDevice:
    def __init__(self, gpu: Identity) -> None:
        # CUDA's numbers are not NVML's, so only the UUID will do.
        os.environ["CUDA_VISIBLE_DEVICES"] = gpu.uuid
        threading.Thread(target=create_context, daemon=True).start()
        self._context = ThreadPoolExecutor(1).submit(_open, gpu.uuid)
        self.capability = gpu.capability or self._context.result().capability

    @property
    def multiprocessors(self) -> int:
        return self._context.result().multiprocessors

    def gemm_shape(self, precision: Precision) -> Shape:
        return Shape(_GEMM_SIZE, precision.inner)

    def gemm(
        self,
        precision: Precision,
        shape: Shape,
        pairs: Sequence[OperandPair],
        weights: DigestWeights,
    ) -> GemmEngine:
        shares_system_memory = self._context.result().shares_system_memory
        from .gemm import CudaGemm

        return CudaGemm(precision, shape, pairs, weights, shares_system_memory)

    @contextlib.contextmanager
    def explained_errors(self) -> Iterator[None]:
        """Turn the errors of CUDA and its libraries into ones that say who is to blame."""
        try:
            yield
        except Exception as error:  # noqa: BLE001 - raised again
            self._context.result()  # if CUDA never started, that is the cause
            from .cuda import explained

            raise explained(error) from None


def _open(uuid: str) -> "Context":
    try:
        from .cuda import open_context
    except ImportError as error:
        reason = " ".join(str(error).split())
        raise HardwareError("driver", f"CuPy does not load ({reason}); reinstall it") from None
    return open_context(uuid)
