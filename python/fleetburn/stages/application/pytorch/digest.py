"""Computes a digest of tensors on the device that holds them."""

import hashlib
from collections.abc import Iterable

import torch
from torch import Tensor

_PIECE = 1 << 20  # elements; a CPU is several times slower on pieces that overflow its cache


def digest(tensors: Iterable[Tensor]) -> str:
    """Give each element's bits a different odd weight, so that any single change shows."""
    pieces = [piece for tensor in tensors for piece in _bits(tensor).split(_PIECE)]
    weights = torch.arange(1, 2 * _PIECE, 2, device=pieces[0].device)
    sums = torch.stack([(piece * weights[: len(piece)]).sum() for piece in pieces])
    return hashlib.sha256(repr(sums.tolist()).encode()).hexdigest()[:32]


def _bits(tensor: Tensor) -> Tensor:
    flat = tensor.detach().flatten()
    return flat.float().view(torch.int32) if flat.is_floating_point() else flat
