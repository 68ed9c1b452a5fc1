"""Defines NST: neural style transfer, which optimises images through a random, fixed VGG-19."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from .base import Adam, Sizes, TrainingModel
from .images import wave_images

# Each block's number of convolutions and relative width, up to the last layer that a loss reads.
_BLOCKS = (2, 1), (2, 2), (4, 4), (4, 8), (1, 8)
_STYLE_LAYERS, _CONTENT_LAYER = (0, 2, 4, 8, 12), 9


@dataclass(frozen=True)
class PictureSizes(Sizes):
    side: int


class StyleTransfer(TrainingModel):
    FULL = PictureSizes(steps=150, batch=4, width=64, side=512)
    TINY = PictureSizes(steps=30, batch=1, width=8, side=32)
    PROGRESS = 0.5

    def __init__(self, sizes: PictureSizes) -> None:
        super().__init__(sizes)
        self.layers = _vgg(sizes.width).requires_grad_(False)
        self.contents = nn.Buffer(wave_images(sizes.batch, sizes.side, 4))
        self.styles = nn.Buffer(wave_images(sizes.batch, sizes.side, sizes.side // 8))
        self.pictures = nn.Parameter(torch.rand_like(self.contents) - 0.5)

    def prepare(self) -> None:
        self.optimiser = Adam([self.pictures], 0.05)
        *self.wanted, _ = self._describe(self.styles)
        self.wanted.append(self._describe(self.contents)[-1])
        self.scales = [wanted.square().mean() for wanted in self.wanted]

    def step(self) -> Tensor:
        terms = zip(self._describe(self.pictures), self.wanted, self.scales, strict=True)
        errors = [functional.mse_loss(found, wanted) / scale for found, wanted, scale in terms]
        loss = torch.stack(errors).sum()
        self.descend(self.optimiser, loss)
        return loss

    def _describe(self, pictures: Tensor) -> list[Tensor]:
        """Return the style features at each depth, followed by the content features."""
        features = [pictures]
        for layer in self.layers:
            features.append(layer(features[-1]))
        del features[0]
        return [*(_gram(features[n]) for n in _STYLE_LAYERS), features[_CONTENT_LAYER].float()]


def _gram(features: Tensor) -> Tensor:
    """Sum the Gram matrix over strips, since one long, thin product would leave most SMs idle."""
    count, channels, height, width = features.shape
    strips = features.permute(0, 2, 3, 1).reshape(count, max(height // 16, 1), -1, channels)
    return (strips.mT @ strips).float().sum(1) / (height * width)


def _vgg(width: int) -> nn.ModuleList:
    layers, channels = nn.ModuleList(), 3
    for block, (depth, factor) in enumerate(_BLOCKS):
        for number in range(depth):
            convolution = nn.Conv2d(channels, width * factor, 3, padding=1, bias=False)
            nn.init.kaiming_uniform_(convolution.weight)  # or the signal fades with depth
            pooling = [nn.AvgPool2d(2)] if block and not number else []
            layers.append(nn.Sequential(*pooling, convolution, nn.ReLU(inplace=True)))
            channels = width * factor
    return layers
