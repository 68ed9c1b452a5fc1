"""A real GPU as its worker sees it, and what CUDA's errors mean."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from uuid import UUID

from cupy.cuda import driver, runtime

from ..hardware import GemmEngine, HardwareError
from ..numerics.digest import DigestWeights
from ..numerics.precision import Precision
from ..numerics.reference import OperandPair, Shape
from .cublaslt import LibraryError
from .driver import NO_DEVICE, NOT_THE_CARD, start_error
from .gemm import CudaGemm

_GEMM_SIZE = 8192
_EXECUTION_FAILED = 13  # cuBLAS's status for a GPU that failed


class CudaDevice:
    def __init__(self, uuid: str) -> None:
        _choose(uuid)
        properties = runtime.getDeviceProperties(0)
        self.capability: int = 10 * properties["major"] + properties["minor"]
        self.multiprocessors: int = properties["multiProcessorCount"]
        self._shares_system_memory = bool(properties["integrated"])

    def gemm_shape(self, precision: Precision) -> Shape:
        return Shape(_GEMM_SIZE, precision.inner)

    def gemm(
        self,
        precision: Precision,
        shape: Shape,
        pairs: Sequence[OperandPair],
        weights: DigestWeights,
    ) -> GemmEngine:
        return CudaGemm(precision, shape, pairs, weights, self._shares_system_memory)


def _choose(uuid: str) -> None:
    """Make this GPU CUDA's only one. CUDA's numbers are not NVML's, so only the UUID will do."""
    os.environ["CUDA_VISIBLE_DEVICES"] = uuid
    try:
        runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if error.status == NO_DEVICE:
            raise HardwareError("not_in_driver", "NVML lists this GPU, but CUDA does not") from None
        raise HardwareError("driver", start_error(error.status)) from None
    runtime.setDevice(0)
    if uuid != f"GPU-{UUID(bytes=runtime.getDeviceProperties(0)['uuid'][:16])}":
        raise HardwareError("driver", "CUDA gave another GPU than the one asked for")


@contextlib.contextmanager
def explained_errors() -> Iterator[None]:
    """Turn the errors of CUDA and its libraries into ones that say who is to blame."""
    try:
        yield
    except (runtime.CUDARuntimeError, driver.CUDADriverError) as error:
        if error.status in NOT_THE_CARD:
            kind, advice = NOT_THE_CARD[error.status]
            raise HardwareError(kind, f"{error}: {advice}") from None
        raise HardwareError("crash", str(error)) from None
    except LibraryError as error:
        kind = "crash" if error.status == _EXECUTION_FAILED else "driver"
        raise HardwareError(kind, f"cuBLASLt: {error}") from None
