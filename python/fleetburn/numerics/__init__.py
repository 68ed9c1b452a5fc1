"""Computes the CPU's side of the checks that several stages share. It needs only NumPy."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
