"""One matrix product through cuBLASLt, set up once and launched many times."""

from dataclasses import dataclass

import cupy
import numpy as np
from nvmath import CudaDataType as Type
from nvmath.bindings import cublas
from nvmath.bindings import cublasLt as lt

from ..hardware import HardwareError
from ..numerics.precision import Array, Precision
from ..numerics.reference import Shape

LibraryError = lt.cuBLASLtError

# Hopper's fast kernels need a little (TF32 is 40% slower without). This is too little for the
# partial sums of a kernel that shares tiles among SMs, which would round each tile its own way.
_WORKSPACE_BYTES = 2**20


@dataclass(frozen=True)
class _Types:
    operand: Type
    result: Type
    compute: cublas.ComputeType


_COMPUTE = cublas.ComputeType
_TYPES = {
    "fp64": _Types(Type.CUDA_R_64F, Type.CUDA_R_64F, _COMPUTE.COMPUTE_64F),
    "fp32": _Types(Type.CUDA_R_32F, Type.CUDA_R_32F, _COMPUTE.COMPUTE_32F),
    "tf32": _Types(Type.CUDA_R_32F, Type.CUDA_R_32F, _COMPUTE.COMPUTE_32F_FAST_TF32),
    "fp16": _Types(Type.CUDA_R_16F, Type.CUDA_R_32F, _COMPUTE.COMPUTE_32F),
    "bf16": _Types(Type.CUDA_R_16BF, Type.CUDA_R_32F, _COMPUTE.COMPUTE_32F),
    "fp8": _Types(Type.CUDA_R_8F_E4M3, Type.CUDA_R_32F, _COMPUTE.COMPUTE_32F),
    "int8": _Types(Type.CUDA_R_8I, Type.CUDA_R_32I, _COMPUTE.COMPUTE_32I),
}


def library_version() -> str:
    version = lt.get_version()
    return f"cuBLASLt {version // 10000}.{version // 100 % 100}.{version % 100}"


class Matmul:
    """result = left @ right.T, all three row-major."""

    def __init__(self, precision: Precision, shape: Shape) -> None:
        types = _TYPES[precision.name]
        self._workspace = cupy.cuda.Memory(_WORKSPACE_BYTES)
        self._one, self._zero = np.ones(1, precision.result), np.zeros(1, precision.result)
        self._handle = lt.create()
        self._operation = lt.matmul_desc_create(types.compute, types.result)
        transpose = np.array([cublas.Operation.T], np.int32)
        lt.matmul_desc_set_attribute(
            self._operation, lt.MatmulDescAttribute.TRANSA, transpose.ctypes.data, transpose.nbytes
        )
        self._operand = lt.matrix_layout_create(types.operand, shape.inner, shape.size, shape.inner)
        self._result = lt.matrix_layout_create(types.result, shape.size, shape.size, shape.size)

        self._best = self._best_algorithm()
        if self._best is None:
            raise HardwareError(
                "not_run", f"{library_version()} has no {precision.name} product for this GPU"
            )
        self._algorithm = self._best.ctypes.data  # a result begins with its algorithm

    def _best_algorithm(self) -> Array | None:
        """cuBLASLt's first choice, not the fastest by trial, so that like GPUs run like code."""
        preference, attributes = lt.matmul_preference_create(), lt.MatmulPreferenceAttribute
        for attribute, value in (
            # The check needs every tile to add its terms in the same order, so none may be split.
            (attributes.REDUCTION_SCHEME_MASK, np.zeros(1, np.uint32)),
            (attributes.MAX_WORKSPACE_BYTES, np.full(1, self._workspace.size, np.uint64)),
        ):
            lt.matmul_preference_set_attribute(
                preference, attribute, value.ctypes.data, value.nbytes
            )
        best, found = np.zeros(1, lt.matmul_heuristic_result_dtype), np.zeros(1, np.int32)
        lt.matmul_algo_get_heuristic(
            self._handle, self._operation,
            self._operand, self._operand, self._result, self._result,
            preference, 1, best.ctypes.data, found.ctypes.data,
        )  # fmt: skip
        lt.matmul_preference_destroy(preference)
        return best if found[0] else None

    def launch(self, left: int, right: int, result: int, stream: int) -> None:
        # cuBLAS is column-major: it sees the transposed result, right @ left.T.
        lt.matmul(
            self._handle, self._operation,
            self._one.ctypes.data, right, self._operand, left, self._operand,
            self._zero.ctypes.data, result, self._result, result, self._result,
            self._algorithm, self._workspace.ptr, self._workspace.size, stream,
        )  # fmt: skip

    def close(self) -> None:
        lt.matrix_layout_destroy(self._operand)
        lt.matrix_layout_destroy(self._result)
        lt.matmul_desc_destroy(self._operation)
        lt.destroy(self._handle)
