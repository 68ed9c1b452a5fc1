"""Finds what a host must know of its baseline before its burn starts."""

from pathlib import Path

from ...model.earlier_probe import EarlierProbe
from ...store.run_folder import RunFolder
from ..settings import Settings


def baseline_probes(host: str, settings: Settings, run: RunFolder) -> tuple[EarlierProbe, ...]:
    """Go by the host's name, since the controller does not know its GPUs yet."""
    if not any(spec.has_noisy_measures for spec in settings.plan.stages):
        return ()
    # This is imported late, since every task loads this module.
    from ...verdict.baseline.excerpt import earlier_probes

    if settings.upgrade_baseline:
        return earlier_probes([RunFolder(Path(settings.upgrade_baseline)).record_of(host)])
    return earlier_probes([run.baseline_record_of(host)])
