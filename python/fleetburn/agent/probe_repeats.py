"""Decides which GPUs measure a probe again because it is worse than their baseline, and when.

A repeat follows its stage in the same worker, after a pause. A new worker at the end of the run
would be no fair test: launches can be cheaper in a process that has done nothing else.
"""

from collections.abc import Callable, Sequence

from ..model.earlier_probe import MOST_REPEATS_S, EarlierProbe
from ..model.limits import Limits
from ..model.stage import StageSpec
from ..verdict.baseline.excerpt import has_open_loss
from .remeasure import StageOutcome

_PAUSES = (0.5, 1, 2)  # before each repeat, in lengths of the stage; a spell may last minutes
_SHORTEST_S, _LONGEST_S = 4.0, 30.0  # for that length


def repeat_s(spec: StageSpec) -> float:
    """Return the time that all of a host's GPUs would share in one repeat."""
    return min(spec.duration_s, _LONGEST_S)


class ProbeRepeats:
    def __init__(
        self, baseline: Sequence[EarlierProbe], limits: Limits, clock: Callable[[], float]
    ) -> None:
        self._baseline, self._limits, self._clock = baseline, limits, clock
        self._added_s = self._due_at_s = 0.0
        self._lasting: set[int] = set()  # GPUs that stayed worse, and are not worth another pause

    @property
    def wait_s(self) -> float:
        """Return how long the next repeat must still wait."""
        return max(0.0, self._due_at_s - self._clock())

    def schedule(
        self, spec: StageSpec, outcomes: Sequence[StageOutcome], done: int, gpu_count: int
    ) -> set[int]:
        """Return the GPUs that are to repeat a stage, which has had `done` repeats so far."""
        gpus = {outcome.gpu.index for outcome in outcomes if self._is_worse(outcome)}
        if not gpus or done == len(_PAUSES):
            self._lasting |= gpus
            return set()
        pause_s = _PAUSES[done] * max(repeat_s(spec), _SHORTEST_S) if gpus - self._lasting else 0
        added_s = self._added_s + pause_s + repeat_s(spec) * len(gpus) / gpu_count
        if added_s > MOST_REPEATS_S:
            return set()
        self._added_s, self._due_at_s = added_s, self._clock() + pause_s
        return gpus

    def _is_worse(self, outcome: StageOutcome) -> bool:
        gpu, workload = outcome.gpu, outcome.stage.workload
        wanted = gpu.uuid, workload.name, workload.settings
        alike = (
            each for each in self._baseline if (each.uuid, each.stage, each.settings) == wanted
        )
        own = max(alike, key=lambda each: each.index == gpu.index, default=None)
        limits = self._limits.for_model(gpu.name)
        return own is not None and has_open_loss(own, outcome.stage, limits)
