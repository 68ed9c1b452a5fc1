"""Cuts a baseline down to what a host needs, and compares a probe with that during the burn."""

from collections.abc import Iterable

from ...model.earlier_probe import EarlierProbe
from ...model.limits import Limits
from ...model.record import Record, StageResult
from . import rule
from .repeats import MeasurementKey, at_their_best, recovered
from .works import summarise, works_of


def earlier_probes(records: Iterable[Record]) -> tuple[EarlierProbe, ...]:
    probes = []
    for record in records:
        noisy = {spec.stage_name() for spec in record.stages if spec.has_noisy_measures}
        for gpu in record.gpus:
            for key, stage in works_of(record, gpu).items():
                if key.stage in noisy:
                    best = at_their_best(stage.figures, stage.repeats).items()
                    figures = {_label(name): (m.value, m.error, m.spread) for name, m in best}
                    card = gpu.identity.uuid, gpu.identity.index
                    probes.append(EarlierProbe(*card, key.stage, key.settings, figures))
    return tuple(probes)


def has_open_loss(earlier: EarlierProbe, stage: StageResult, limits: Limits) -> bool:
    """Return True if a loss has not recovered, even a lone one: other hosts may confirm it."""
    now, before = summarise([stage], stage.loaded_s), {}
    for key, own in now.figures.items():
        if figure := earlier.figures.get(_label(key)):
            value, error, spread = figure
            before[key] = own._replace(value=value, error=error, spread=spread)
    open_keys = before.keys() - recovered(before, now.figures, now.repeats, limits).keys()
    changes = (rule.change(before[key], now.figures[key], limits) for key in open_keys)
    return any(change and change.exceeds(1) for change in changes)


def _label(key: MeasurementKey) -> str:
    return " ".join(str(part) for part in key if part is not None)
