"""Defines SPT: a spatial transformer, which straightens distorted glyphs for a classifier."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from .base import Adam, Sizes, TrainingModel


@dataclass(frozen=True)
class GlyphSizes(Sizes):
    side: int
    glyphs: int


class SpatialTransformer(TrainingModel):
    FULL = GlyphSizes(steps=160, batch=512, width=64, side=64, glyphs=64)
    TINY = GlyphSizes(steps=40, batch=16, width=4, side=16, glyphs=4)
    PROGRESS = 0.6

    def __init__(self, sizes: GlyphSizes) -> None:
        super().__init__(sizes)
        self.rate = 0.032 / sizes.width
        self.locator = _network(sizes.width // 2, sizes.side, 6)
        nn.init.zeros_(self.locator[-1].weight)  # so that it starts as the identity
        nn.init.zeros_(self.locator[-1].bias)
        self.classifier = _network(sizes.width, sizes.side, sizes.glyphs)
        self.glyphs = nn.Buffer(_glyphs(sizes.glyphs, sizes.side))
        self.labels = nn.Buffer(torch.randint(sizes.glyphs, (sizes.steps, sizes.batch)))
        self.distortions = nn.Buffer((torch.rand(sizes.steps, sizes.batch, 6) - 0.5) / 2)

    def prepare(self) -> None:
        self.optimiser = Adam(self.parameters(), self.rate)

    def step(self) -> Tensor:
        labels = self.current(self.labels)
        distorted = _warp(self.glyphs.index_select(0, labels), self.current(self.distortions))
        # Bound it, or one bad step could move the glyph out of the image for good.
        correction = self.locator(distorted[:, None]).float().tanh() / 4
        scores = self.classifier(_warp(distorted, correction)[:, None])
        loss = functional.cross_entropy(scores.float(), labels)
        self.descend(self.optimiser, loss)
        return loss


def _warp(pictures: Tensor, change: Tensor) -> Tensor:
    """Sample bilinearly under an affine map, given as its difference from the identity.

    `grid_sample` does this, but its gradient on a GPU is not repeatable.
    """
    side = pictures.shape[-1]
    across = torch.linspace(-1, 1, side, device=pictures.device)
    down = across[:, None]
    xx, xy, x0, yx, yy, y0 = change[:, :, None, None].unbind(1)
    x, y = (1 + xx) * across + (xy * down + x0), yx * across + ((1 + yy) * down + y0)
    x, y = (((each + 1) * ((side - 1) / 2)).clamp(0, side - 1) for each in (x, y))
    # Clamp the index too, so that a NaN shows as a NaN and not as an illegal address.
    left, top = (each.detach().long().clamp(0, side - 2) for each in (x, y))
    corner = (top * side + left).flatten(1)
    flat = pictures.flatten(1)
    a, b, c, d = (flat[:, n:].gather(1, corner).view_as(x) for n in (0, 1, side, side + 1))
    rightward = x - left
    return torch.lerp(torch.lerp(a, b, rightward), torch.lerp(c, d, rightward), y - top)


def _glyphs(count: int, side: int) -> Tensor:
    """Draw random glyphs, each of four connected straight strokes."""
    corners = (0.2 + 0.6 * torch.rand(count, 5, 2, 1, dtype=torch.float64)) * side
    along = torch.linspace(0, 1, side, dtype=torch.float64)
    dots = torch.lerp(corners[:, :-1], corners[:, 1:], along).transpose(1, 2).flatten(2)
    rows, columns = ((dots[..., None] - torch.arange(side)).abs() < side / 16).float().unbind(1)
    return (rows.mT @ columns).clamp(max=1)


def _network(width: int, side: int, outputs: int) -> nn.Sequential:
    layers, channels = [], 1
    for wider in width, 2 * width, 4 * width:
        layers += [nn.Conv2d(channels, wider, 5, padding=2, bias=False), nn.MaxPool2d(2)]
        layers += [nn.BatchNorm2d(wider), nn.ReLU(inplace=True)]
        channels = wider
    hidden = nn.Linear(channels * (side // 8) ** 2, 8 * width, bias=False)
    layers += [nn.Flatten(), hidden, nn.BatchNorm1d(8 * width), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers, nn.Linear(8 * width, outputs))
