"""Computes a * b + c with a single rounding, as a GPU does it. NumPy has no such operation.

Rounding twice is harmless if the first rounding is to odd (Boldo and Melquiond, 2008).
"""

import numpy as np

from ...numerics import Array


def fma32(a: Array, b: Array, c: Array) -> Array:
    return _sum_rounded_to_odd(a.astype(np.float64) * b, c.astype(np.float64)).astype(np.float32)


def fma64(a: Array, b: Array, c: Array) -> Array:
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    product_error = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    total, total_error = _sum_and_error(c, product)
    result: Array = total + _sum_rounded_to_odd(total_error, product_error)
    return result


def _halves(number: Array) -> tuple[Array, Array]:
    """Split each number into two parts with so few bits that their products are exact."""
    scaled = number * (2.0**27 + 1)
    high = scaled - (scaled - number)
    return high, number - high


def _sum_and_error(a: Array, b: Array) -> tuple[Array, Array]:
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _sum_rounded_to_odd(a: Array, b: Array) -> Array:
    total, error = _sum_and_error(a, b)
    inexact = error != 0
    overshot = inexact & (np.signbit(error) != np.signbit(total))
    odd: Array = (total.view(np.int64) - overshot) | inexact
    return odd.view(np.float64)
