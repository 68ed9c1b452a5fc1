"""Defines DCG: a deep convolutional GAN on colour images of 64 by 64 pixels.

A GAN's own losses need not fall. So each real image is made from a few numbers, its traits, which
the generator receives along with its noise and which the discriminator must recover. Their errors
in these two tasks measure progress.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from .base import Adam, Sizes, TrainingModel
from .images import wave_images

_SIDE = 64
_FIDELITY = 20  # the weight of those errors, relative to the adversarial losses


@dataclass(frozen=True)
class CodeSizes(Sizes):
    code: int  # the length of the latent vector
    traits: int  # how many of its elements are traits; the rest are noise


class Dcgan(TrainingModel):
    FULL = CodeSizes(steps=150, batch=256, width=128, code=128, traits=7)
    TINY = CodeSizes(steps=30, batch=8, width=4, code=2, traits=1)
    PROGRESS = 0.8

    def __init__(self, sizes: CodeSizes) -> None:
        super().__init__(sizes)
        self.rate = 0.03 / sizes.width
        self.generator, self.discriminator = _generator(sizes), _discriminator(sizes)
        codes = torch.rand(sizes.steps, sizes.batch // 2, sizes.code) - 0.5
        # Batch norm would hide a batch's mean and variance, so fix its traits' at 0 and 1.
        traits = codes[..., : sizes.traits]
        traits /= traits.square().mean(1, keepdim=True).sqrt()
        self.codes = nn.Buffer(torch.cat([codes, -codes], 1))
        trait_images = wave_images(sizes.traits, _SIDE, 2) / sizes.traits**0.5
        self.trait_images = nn.Buffer(trait_images.permute(0, 2, 3, 1).flatten(1))

    def prepare(self) -> None:
        self.generator_adam = Adam(self.generator.parameters(), self.rate, momentum=0.5)
        self.discriminator_adam = Adam(self.discriminator.parameters(), self.rate, momentum=0.5)

    def step(self) -> Tensor:
        codes = self.current(self.codes)
        traits = codes[:, : len(self.trait_images)]
        real = (traits @ self.trait_images).tanh().view(-1, _SIDE, _SIDE, 3).permute(0, 3, 1, 2)
        fake = self.generator(codes)

        on_real = self.discriminator(real).float()
        on_fake = self.discriminator(fake.detach()).float()
        discriminator_loss = functional.softplus(-on_real[:, 0]) + functional.softplus(
            on_fake[:, 0]
        )
        trait_error = _relative_error(on_real[:, 1:] / 8, traits)  # damped, or it overshoots
        self.descend(self.discriminator_adam, discriminator_loss.mean() + _FIDELITY * trait_error)

        generator_loss = functional.softplus(-self.discriminator(fake).float()[:, 0])
        image_error = _relative_error(fake.float(), real.float())
        self.descend(self.generator_adam, generator_loss.mean() + _FIDELITY * image_error)
        # Both networks must learn. The clamp keeps a bad first step from looking like progress.
        return torch.maximum(trait_error, image_error).clamp(max=1)


def _relative_error(found: Tensor, wanted: Tensor) -> Tensor:
    """Return the squared error, scaled so that an answer of all zeros scores 1."""
    return functional.mse_loss(found, wanted) / wanted.square().mean()


def _generator(sizes: CodeSizes) -> nn.Module:
    width = sizes.width
    layers = [nn.Linear(sizes.code, 8 * width * 16, bias=False), nn.Unflatten(1, (8 * width, 4, 4))]
    for wide, narrow in (8 * width, 4 * width), (4 * width, 2 * width), (2 * width, width):
        layers += [nn.BatchNorm2d(wide), nn.ReLU(inplace=True)]
        layers += [nn.ConvTranspose2d(wide, narrow, 4, 2, 1, bias=False)]
    layers += [nn.BatchNorm2d(width), nn.ReLU(inplace=True)]
    last = nn.ConvTranspose2d(width, 3, 4, 2, 1, bias=False)
    nn.init.uniform_(last.weight, -0.2 / width**0.5, 0.2 / width**0.5)  # grey at first
    return nn.Sequential(*layers, last, nn.Tanh())


def _discriminator(sizes: CodeSizes) -> nn.Module:
    """Build a network that outputs an image's logit of being real, followed by its traits."""
    width = sizes.width
    layers = [nn.Conv2d(3, width, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True)]
    for narrow in width, 2 * width, 4 * width:
        layers += [nn.Conv2d(narrow, 2 * narrow, 4, 2, 1, bias=False), nn.BatchNorm2d(2 * narrow)]
        layers += [nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8 * width * 16, 1 + sizes.traits))
