"""DCG: a deep convolutional GAN, on colour pictures of 64 by 64.

A GAN's own losses need not fall. So each real picture is made from a few traits, which the
generator is given beside its noise and which the discriminator must read back. Their errors in
these two tasks are the measure of progress.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from .base import Adam, Model, Sizes
from .pictures import plaids

_SIDE = 64
_FIDELITY = 20  # the weight of those errors against the contest's losses


@dataclass(frozen=True)
class CodeSizes(Sizes):
    code: int  # numbers from which a picture is generated
    traits: int  # of those; the rest are noise


class Training(Model):
    FULL = CodeSizes(steps=150, batch=256, width=128, code=128, traits=7)
    TINY = CodeSizes(steps=30, batch=8, width=4, code=2, traits=1)
    PROGRESS = 0.8

    def __init__(self, sizes: CodeSizes) -> None:
        super().__init__(sizes)
        self.rate = 0.03 / sizes.width
        self.generator, self.discriminator = _generator(sizes), _discriminator(sizes)
        codes = torch.rand(sizes.steps, sizes.batch // 2, sizes.code) - 0.5
        # Every batch's traits have a mean of 0 and a variance of 1, as batch norm would hide both.
        traits = codes[..., : sizes.traits]
        traits /= traits.square().mean(1, keepdim=True).sqrt()
        self.codes = nn.Buffer(torch.cat([codes, -codes], 1))
        looks = plaids(sizes.traits, _SIDE, 2) / sizes.traits**0.5
        self.looks = nn.Buffer(looks.permute(0, 2, 3, 1).flatten(1))

    def prepare(self) -> None:
        self.forging = Adam(self.generator.parameters(), self.rate, momentum=0.5)
        self.judging = Adam(self.discriminator.parameters(), self.rate, momentum=0.5)

    def step(self) -> Tensor:
        codes = self.current(self.codes)
        traits = codes[:, : len(self.looks)]
        real = (traits @ self.looks).tanh().view(-1, _SIDE, _SIDE, 3).permute(0, 3, 1, 2)
        fake = self.generator(codes)

        on_real = self.discriminator(real).float()
        on_fake = self.discriminator(fake.detach()).float()
        fooled = functional.softplus(-on_real[:, 0]) + functional.softplus(on_fake[:, 0])
        misread = _relative_error(on_real[:, 1:] / 8, traits)  # damped, or it overshoots
        self.descend(self.judging, fooled.mean() + _FIDELITY * misread)

        caught = functional.softplus(-self.discriminator(fake).float()[:, 0])
        unlike = _relative_error(fake.float(), real.float())
        self.descend(self.forging, caught.mean() + _FIDELITY * unlike)
        # Both must learn, and to recover from a bad first step is no progress.
        return torch.maximum(misread, unlike).clamp(max=1)


def _relative_error(found: Tensor, wanted: Tensor) -> Tensor:
    """1 for an answer of all zeros."""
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
    """Gives a picture's logit of being real, then its traits."""
    width = sizes.width
    layers = [nn.Conv2d(3, width, 4, 2, 1, bias=False), nn.LeakyReLU(0.2, inplace=True)]
    for narrow in width, 2 * width, 4 * width:
        layers += [nn.Conv2d(narrow, 2 * narrow, 4, 2, 1, bias=False), nn.BatchNorm2d(2 * narrow)]
        layers += [nn.LeakyReLU(0.2, inplace=True)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(8 * width * 16, 1 + sizes.traits))
