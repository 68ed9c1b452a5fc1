"""Builds a model and trains it repeatedly. Each run, or episode, starts from the same state."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor

from .base import TrainingModel
from .devices import CpuExecutor, GpuExecutor
from .digest import digest
from .messages import Prepared, Steps, Trained

_SEED = 1
_PARTS = 10  # an episode is timed in this many parts
# Queue enough steps on the GPU to outlast a busy CPU, but too few to fill the driver's buffer.
_AHEAD = 8
# Steps to average: few for the first loss, which falls fast, and more for the noisy last one.
_FIRST_STEPS, _LAST_STEPS = 2, 8
_LARGEST_LOSS = 1e29  # the most that a message can hold


class Episodes:
    def __init__(self, training: type[TrainingModel], device: str) -> None:
        _make_repeatable()
        self.device = GpuExecutor() if device == "cuda" else CpuExecutor()
        self.sizes = training.FULL if device == "cuda" else training.TINY
        self.model = training(self.sizes)
        start = digest(self._state())
        self.model.to(device, memory_format=torch.channels_last)
        self.losses = torch.zeros(self.sizes.steps, device=device)
        with self._mixed_precision():
            self.model.prepare()
        self.initial = [(tensor, tensor.clone()) for tensor in self._state()]
        self.step = self.device.capture(self._step)
        sizes = ", ".join(f"{name} {value}" for name, value in vars(self.sizes).items())
        self.prepared = Prepared(
            library=f"PyTorch {torch.__version__}, {self.device.libraries}",
            settings=f"{sizes}, {'BF16' if self.device.has_bf16 else 'FP32'}",
            start=start,
            repeatable=True,  # PyTorch is set to refuse nondeterministic operations
            progress=training.PROGRESS,
        )

    def run(self) -> Iterator[Steps | Trained]:
        for tensor, initial in self.initial:
            tensor.copy_(initial)
        steps = self.sizes.steps
        ends = {steps * (part + 1) // _PARTS for part in range(_PARTS)}
        marks = [self.device.mark()]  # marks[n] is recorded after n steps
        reported = 0
        for done in range(1, steps + 1):
            for queued in range(len(marks) - 1, min(done + _AHEAD, steps)):
                self.losses[queued].copy_(self.step())
                marks.append(self.device.mark())
            self.device.wait(marks[done])
            if done in ends:
                seconds = self.device.seconds(marks[reported], marks[done])
                yield Steps(seconds, (done - reported) * self.sizes.batch)
                reported = done
        yield self._trained()

    def _step(self) -> Tensor:
        with self._mixed_precision():
            loss = self.model.step().detach()
        self.model.steps_done.add_(1)
        return loss

    def _mixed_precision(self) -> torch.autocast:
        # Autocast's cache would reuse a cast that is stale, or that has no gradient.
        return torch.autocast(
            self.losses.device.type, torch.bfloat16, self.device.has_bf16, cache_enabled=False
        )

    def _state(self) -> list[Tensor]:
        return [tensor.detach() for tensor in (*self.model.parameters(), *self.model.buffers())]

    def _trained(self) -> Trained:
        results = [*self.model.parameters(), self.losses]
        finite = torch.stack([self.model.finite, *(each.isfinite().all() for each in results)])
        if not finite.all():
            return Trained(digest(results), None, None)
        losses = self.losses.clamp(max=_LARGEST_LOSS).tolist()
        first, last = losses[:_FIRST_STEPS], losses[-_LAST_STEPS:]
        return Trained(digest(results), math.fsum(first) / len(first), math.fsum(last) / len(last))


def _make_repeatable() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(_SEED)
    # This equals use_deterministic_algorithms, but does not import the compiler.
    torch.set_deterministic_debug_mode("error")
    torch.utils.deterministic.fill_uninitialized_memory = False  # saves a pass over each tensor
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.benchmark = False
