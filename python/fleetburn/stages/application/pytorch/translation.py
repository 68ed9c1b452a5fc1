"""Defines LGT: translation by a bidirectional GRU encoder, and a GRU decoder with attention.

Words follow Zipf's law. The target language maps each word to another, and reverses their order.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from .base import Adam, Sizes, TrainingModel


@dataclass(frozen=True)
class TextSizes(Sizes):
    length: int  # of a sentence
    vocabulary: int


class Translation(TrainingModel):
    FULL = TextSizes(steps=100, batch=512, width=1024, length=32, vocabulary=8192)
    TINY = TextSizes(steps=30, batch=16, width=32, length=4, vocabulary=512)
    PROGRESS = 0.8

    def __init__(self, sizes: TextSizes) -> None:
        super().__init__(sizes)
        width, words = sizes.width, sizes.vocabulary
        self.rate = 0.5 / width
        self.source_words = nn.Embedding(words, width // 2)
        self.target_words = nn.Embedding(words + 1, width // 2)  # the extra one starts a sentence
        self.onward, self.backward, self.decoder = (_Gru(width // 2, width) for _ in range(3))
        self.merge, self.attended = nn.Linear(2 * width, width), nn.Linear(2 * width, width)
        self.scores = nn.Linear(width, words)
        shares = (torch.arange(1, words + 1, dtype=torch.float64) ** -1.5).cumsum(0)
        draws = torch.rand(sizes.steps, sizes.length, sizes.batch) * shares[-1].float()
        sources = torch.bucketize(draws, shares[:-1].float())
        self.sources = nn.Buffer(sources)
        self.targets = nn.Buffer(
            functional.pad(torch.randperm(words)[sources.flip(1)], (0, 0, 1, 0), value=words)
        )

    def prepare(self) -> None:
        self.optimiser = Adam(self.parameters(), self.rate)

    def step(self) -> Tensor:
        source, target = self.source_words(self.current(self.sources)), self.current(self.targets)
        both_ways = torch.cat([self.onward(source), self.backward(source.flip(0)).flip(0)], 2)
        encoded = self.merge(both_ways).tanh()
        decoded = self.decoder(self.target_words(target[:-1]), encoded[-1])
        keys, queries = encoded.transpose(0, 1), decoded.transpose(0, 1)
        attention = (queries @ keys.mT / keys.shape[2] ** 0.5).softmax(2)
        context = (attention @ keys).transpose(0, 1)
        scores = self.scores(self.attended(torch.cat([decoded, context], 2)).tanh())
        loss = functional.cross_entropy(scores.flatten(0, 1).float(), target[1:].flatten())
        self.descend(self.optimiser, loss)
        return loss


class _Gru(nn.Module):
    """Implements a GRU by hand, since cuDNN's may not be repeatable and autocasts to FP16."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.entry = nn.Linear(inputs, 3 * width)
        self.loop = nn.Parameter((torch.rand(width, 3 * width) * 2 - 1) / width**0.5)

    def forward(self, words: Tensor, state: Tensor | None = None) -> Tensor:
        entries = self.entry(words)
        loop = self.loop.to(entries.dtype)  # once, and not for each word
        if state is None:
            state = entries.new_zeros(words.shape[1], len(loop))
        states = []
        for entry in entries.unbind():
            (reset, keep, new), past = entry.chunk(3, 1), (state @ loop).chunk(3, 1)
            new = (new + (reset + past[0]).sigmoid() * past[2]).tanh()
            state = new + (keep + past[1]).sigmoid() * (state - new)
            states.append(state)
        return torch.stack(states)
