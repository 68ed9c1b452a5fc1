"""Generated pictures."""

import math

import torch
from torch import Tensor


def plaids(count: int, side: int, stripes: int) -> Tensor:
    """Colour pictures of crossing waves, with at most so many stripes and a variance near 1."""
    across = torch.linspace(0, 2 * math.pi, side, dtype=torch.float64)
    frequencies, phases = torch.rand(2, 2, count, 3, 8, 1, dtype=torch.float64)
    rows, columns = torch.sin(stripes * frequencies * across + 2 * math.pi * phases)
    # Rounded, so that CPUs which differ in the last bit still make the same pictures.
    return (rows.mT @ columns * 90).round().float() / 128
