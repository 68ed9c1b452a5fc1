"""Decides when a stage is measured again, so that noise in a short one blames no GPU.

It gives no verdict, and does not know the user's limits. Its own lie at the default ones.
"""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from ..model.record import Identity, StageResult
from ..verdict.rates.known import known_rate

_STEADY_S = 10  # a longer measurement is no noise, and a short repeat would hide a fault of heat
_MARGINAL = 0.93
_SLOW = 0.9
_STARVED_PERCENT = 5
SHORTEST_REPEAT_S = 1.0


@dataclass(frozen=True)
class Outcome:
    gpu: Identity
    power_limit_w: float | None
    stage: StageResult


class RemeasurePolicy:
    def __init__(self) -> None:
        self._slow: set[int] = set()  # beyond doubt, so not worth the host's time again

    def wants_repeat(self, outcomes: Sequence[Outcome]) -> bool:
        """Given one stage's results on all GPUs; and again after its repeat, to learn from it."""
        wanted = False
        for outcome in outcomes:
            stage, index = outcome.stage, outcome.gpu.index
            rate, standard = stage.best_rate, _standard(outcome, outcomes)
            if rate is None or not standard or stage.wrong or index in self._slow:
                continue
            if stage.second_rate is None and stage.loaded_s < _STEADY_S:
                wanted |= rate < _MARGINAL * standard
            elif rate < _SLOW * standard and not _depends_on_cpus(stage):
                self._slow.add(index)
        return wanted


def _depends_on_cpus(stage: StageResult) -> bool:
    return stage.workload.noisy or (stage.cpu_wait_percent or 0) > _STARVED_PERCENT


def _standard(own: Outcome, outcomes: Sequence[Outcome]) -> float:
    def kind(outcome: Outcome) -> object:
        return outcome.gpu.name, outcome.power_limit_w, outcome.stage.workload.settings

    peers = [o.stage.best_rate for o in outcomes if o is not own and kind(o) == kind(own)]
    median = statistics.median([rate for rate in peers if rate] or [0.0])
    return max(median, known_rate(own.gpu, own.power_limit_w, own.stage.workload) or 0)
