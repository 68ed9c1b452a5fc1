"""Defines the number formats that a GEMM can run in."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ...numerics import Array
from .definition import PrecisionName


@dataclass(frozen=True)
class Precision:
    name: PrecisionName
    inner: int  # the GEMM's k, so large that checking a product costs about 1% of computing it
    result: type[np.generic]  # 32 or 64 bits, since rounding to 16 would hide most faults
    # Integers up to this size multiply and add without rounding, in any order, on every card.
    exact_limit: int
    # The largest error of one addition, relative to a typical result.
    epsilon: float
    encode: Callable[[Array], Array]  # numbers to the bits that the GPU stores
    decode: Callable[[Array], Array]  # and back, without loss
    spread: float = 1.0  # the standard deviation of normally distributed operands
    fills_mantissa: bool = True  # whether rounded sums use every bit of the result

    @property
    def operand_bytes(self) -> int:
        return self.encode(np.zeros(1)).itemsize

    @property
    def result_bytes(self) -> int:
        return np.dtype(self.result).itemsize


def _as(dtype: type[np.generic]) -> Callable[[Array], Array]:
    return lambda values: values.astype(dtype)


def _rounded_float32(values: Array, dropped_bits: int) -> Array:
    """Round each value to a float32 without its low bits, and return the remaining bits."""
    bits = values.astype(np.float32).view(np.uint32)
    return (bits + np.uint32(1 << (dropped_bits - 1))) >> np.uint32(dropped_bits)


def _encode_bf16(values: Array) -> Array:
    return _rounded_float32(values, 16).astype(np.uint16)


def _decode_bf16(stored: Array) -> Array:
    return (stored.astype(np.uint32) << np.uint32(16)).view(np.float32).astype(np.float64)


def _encode_tf32(values: Array) -> Array:
    return (_rounded_float32(values, 13) << np.uint32(13)).view(np.float32)


# E4M3 scaled by 2**-8 is a float16 without its top exponent bit and its 7 low mantissa bits.
def _encode_fp8(values: Array) -> Array:
    half = (values / 256).astype(np.float16).view(np.uint16)
    return ((half >> 8 & 0x80) | ((half & 0x3FFF) + 0x40) >> 7).astype(np.uint8)


def _decode_fp8(stored: Array) -> Array:
    wide = stored.astype(np.uint16)
    half: Array = (wide & 0x80) << 8 | (wide & 0x7F) << 7
    return half.view(np.float16).astype(np.float64) * 256


def _encode_int8(values: Array) -> Array:
    return np.rint(values).clip(-127, 127).astype(np.int8)


_WIDEN = _as(np.float64)
PRECISIONS: dict[PrecisionName, Precision] = {
    precision.name: precision
    for precision in (
        Precision("fp64", 8192, np.float64, 2**19, 2**-51, _WIDEN, _WIDEN),
        Precision("fp32", 8192, np.float32, 127, 2**-22, _as(np.float32), _WIDEN),
        Precision("tf32", 8192, np.float32, 127, 2**-22, _encode_tf32, _WIDEN),
        Precision("fp16", 16384, np.float32, 15, 2**-22, _as(np.float16), _WIDEN),
        Precision("bf16", 32768, np.float32, 127, 2**-22, _encode_bf16, _decode_bf16),
        # Some cards accumulate FP8 in as few as 14 bits.
        Precision(
            "fp8", 65536, np.float32, 2, 2**-18, _encode_fp8, _decode_fp8, fills_mantissa=False
        ),
        Precision("int8", 65536, np.int32, 127, 0, _encode_int8, _WIDEN, 32),
    )
}
