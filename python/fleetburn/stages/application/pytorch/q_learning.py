"""Defines RFL: deep Q-learning on stacks of four frames of 84 by 84 pixels.

In the game a paddle is rewarded for staying under a drifting ball. The screen's edges wrap, so a
player that ignores the ball earns the same whatever it does, and its error stays where it began.
The replay memory holds positions, from which the frames are drawn when they are needed.
"""

import copy
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from .base import Adam, Sizes, TrainingModel

_SIDE, _FRAMES, _ACTIONS = 84, 4, 3
_DISCOUNT, _EXPLORATION, _TARGET_RATE = 0.9, 0.1, 0.01


@dataclass(frozen=True)
class GameSizes(Sizes):
    games: int  # played at once, each advancing by one move per step
    memory: int  # moves in the replay memory


class QLearning(TrainingModel):
    FULL = GameSizes(steps=180, batch=2048, width=128, games=256, memory=65536)
    TINY = GameSizes(steps=40, batch=8, width=4, games=2, memory=64)
    PROGRESS = 0.4

    def __init__(self, sizes: GameSizes) -> None:
        super().__init__(sizes)
        self.rate = 0.0128 / sizes.width
        self.online = _network(sizes.width)
        self.target = copy.deepcopy(self.online).requires_grad_(False)
        self.drifts = nn.Buffer(torch.randint(-3, 4, (sizes.games, 2)))
        self.explores = nn.Buffer(torch.rand(sizes.steps, sizes.games) < _EXPLORATION)
        self.random_actions = nn.Buffer(torch.randint(_ACTIONS, (sizes.steps, sizes.games)))
        self.replayed = nn.Buffer(torch.randint(sizes.memory, (sizes.steps, sizes.batch)))
        # A move is five positions: four that the player saw, and the outcome. The newest is first.
        actions = torch.randint(_ACTIONS, (sizes.memory // sizes.games + _FRAMES, sizes.games))
        moves = [torch.randint(_SIDE, (sizes.games, _FRAMES + 1, 3))]
        for action in actions:
            moves.append(self._play(moves[-1][:, 1:], action))
        self.moves = nn.Buffer(torch.cat(moves[::-1])[: sizes.memory])
        self.actions = nn.Buffer(actions.flip(0).flatten()[: sizes.memory])

    def prepare(self) -> None:
        self.optimiser = Adam(self.online.parameters(), self.rate)

    def step(self) -> Tensor:
        self._act()
        replayed = self.current(self.replayed)
        moves, actions = (each.index_select(0, replayed) for each in (self.moves, self.actions))
        reward = 1 - _apart(moves[:, -1, 0], moves[:, -1, 2]) / _SIDE
        wanted = reward + _DISCOUNT * self.target(_draw(moves[:, 1:])).float().amax(1)
        taken = actions[:, None] == torch.arange(_ACTIONS, device=actions.device)
        expected = (self.online(_draw(moves[:, :-1])).float() * taken).sum(1)
        loss = functional.smooth_l1_loss(expected, wanted)
        self.descend(self.optimiser, loss)
        for old, new in zip(self.target.parameters(), self.online.parameters(), strict=True):
            old.lerp_(new.detach(), _TARGET_RATE)
        return loss

    @torch.no_grad()
    def _act(self) -> None:
        seen = self.moves[: len(self.drifts), 1:]
        best = self.online(_draw(seen)).argmax(1)
        actions = torch.where(self.current(self.explores), self.current(self.random_actions), best)
        for memory, new in (self.moves, self._play(seen, actions)), (self.actions, actions):
            memory.copy_(torch.cat([new, memory[: -len(new)]]))

    def _play(self, seen: Tensor, actions: Tensor) -> Tensor:
        """Append the next position: the ball's column and row, and the paddle's column."""
        change = torch.cat([self.drifts, 4 * (actions[:, None] - 1)], 1)
        return torch.cat([seen, (seen[:, -1:] + change[:, None]) % _SIDE], 1)


def _apart(one: Tensor, other: Tensor) -> Tensor:
    return ((one - other + _SIDE // 2) % _SIDE - _SIDE // 2).abs()


def _draw(positions: Tensor) -> Tensor:
    pixels = torch.arange(_SIDE, device=positions.device)[:, None]
    column, row, paddle = (_apart(each[:, None], pixels) for each in positions.unbind(2))
    ball = (row < 4)[:, :, None] & (column < 4)[:, None]
    bat = (pixels >= _SIDE - 4)[:, None] & (paddle < 8)[:, None]
    return (ball | bat).permute(0, 3, 1, 2).float()


def _network(width: int) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(_FRAMES, width, 8, 4), nn.ReLU(inplace=True)),
        *(nn.Conv2d(width, 2 * width, 4, 2), nn.ReLU(inplace=True)),
        *(nn.Conv2d(2 * width, 2 * width, 3), nn.ReLU(inplace=True), nn.Flatten()),
        *(nn.Linear(2 * width * 7 * 7, 8 * width), nn.ReLU(inplace=True)),
        nn.Linear(8 * width, _ACTIONS),
    )
