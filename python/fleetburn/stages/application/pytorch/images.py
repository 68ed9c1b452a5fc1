"""Generates the images that the models train on."""

import math

import torch
from torch import Tensor


def wave_images(count: int, side: int, stripes: int) -> Tensor:
    """Return colour images of crossing waves, with a variance near 1 and up to `stripes` each."""
    across = torch.linspace(0, 2 * math.pi, side, dtype=torch.float64)
    frequencies, phases = torch.rand(2, 2, count, 3, 8, 1, dtype=torch.float64)
    rows, columns = torch.sin(stripes * frequencies * across + 2 * math.pi * phases)
    # Round them, so that CPUs that differ in the last bit still make the same images.
    return (rows.mT @ columns * 90).round().float() / 128
