"""A real GPU as its worker sees it, and what CUDA's errors mean."""

import contextlib
import os
import uuid as uuids
from collections.abc import Iterator, Sequence

from cupy.cuda import driver, runtime

from ..hardware import GemmEngine, HardwareError
from ..numerics.digest import DigestWeights
from ..numerics.precision import Precision
from ..numerics.reference import OperandPair, Shape
from .cublaslt import LibraryError
from .driver import NO_DEVICE, NOT_THE_CARD
from .gemm import CudaGemm

_GEMM_SIZE = 8192
_EXECUTION_FAILED = 13  # cuBLAS's status for a GPU that failed


class CudaDevice:
    def __init__(self, uuid: str) -> None:
        ordinal = _find(uuid)
        runtime.setDevice(ordinal)
        properties = runtime.getDeviceProperties(ordinal)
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


def _find(uuid: str) -> int:
    """CUDA's number for a GPU. It is not NVML's, so only the UUID can join the two."""
    restricted = os.environ.setdefault("CUDA_VISIBLE_DEVICES", uuid) != uuid
    try:
        count = runtime.getDeviceCount()
    except runtime.CUDARuntimeError as error:
        if error.status != NO_DEVICE:
            kind, advice = NOT_THE_CARD.get(error.status, ("driver", "check the driver"))
            raise HardwareError(kind, f"CUDA does not start ({error}): {advice}") from None
        count = 0
    wanted = uuids.UUID(uuid.removeprefix("GPU-")).bytes
    for ordinal in range(count):
        if runtime.getDeviceProperties(ordinal)["uuid"][:16] == wanted:
            return ordinal
    if restricted:
        raise HardwareError("hidden", "CUDA_VISIBLE_DEVICES hides it")
    raise HardwareError("not_in_driver", "NVML lists this GPU, but CUDA does not")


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
