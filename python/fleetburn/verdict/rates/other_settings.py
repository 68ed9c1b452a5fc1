"""Says which rates are still a reference for a stage that ran with other settings."""

from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import NamedTuple

from ...model.record import Workload
from ...model.stage_types import stage_type_of
from .layout import Layout
from .peer_rates import Work, without_settings

_FULL_SIZE_SHARE = 0.95
# Two full sizes may differ either way, since each card has its own best one.
_SHARE_OF_ANOTHER_FULL_SIZE = 0.75


class _Settings(NamedTuple):
    share: float  # of the rate with default settings, at the least
    is_full_size: bool  # a small size may fit in a cache, and then sets no standard
    light_operands: str


def references_by_work(layouts: Iterable[Layout]) -> dict[Work, list[tuple[Work, float]]]:
    """Return the other settings of each work's stage, and the share of their rate it must reach."""
    stages: dict[Hashable, dict[Work, Workload]] = defaultdict(dict)
    examples: dict[Work, Workload] = {}
    for layout in dict.fromkeys(layouts):
        for group, workload in zip(layout.groups, layout.examples, strict=True):
            # The smallest buffer is the one that explains the most.
            if workload.covered_bytes < examples.setdefault(group.work, workload).covered_bytes:
                examples[group.work] = workload
    for work, workload in examples.items():
        # Only where the card's own units set the rate is it known what a setting can explain.
        if stage_type_of(workload.name).floor_needs:
            stages[without_settings(work)][work] = workload
    found = defaultdict(list)
    for workloads in (each for each in stages.values() if len(each) > 1):
        settings = {work: _settings_of(each) for work, each in workloads.items()}
        for work, own in settings.items():
            for other_work, other in settings.items():
                if other_work != work and (share := _share_of(own, other)):
                    found[work].append((other_work, share))
    return dict(found)


def _settings_of(workload: Workload) -> _Settings:
    kind = stage_type_of(workload.name)
    share = kind.share_of_known_rate(workload)
    # A standard workload with a lower share covers only a part of the memory.
    is_full_size = share >= (1 if workload.standard else _FULL_SIZE_SHARE)
    return _Settings(share, is_full_size, kind.light_operands(workload))


def _share_of(own: _Settings, other: _Settings) -> float:
    """Return the least share of the other settings' rate that a healthy card has, or 0."""
    if not other.is_full_size or other.light_operands not in ("", own.light_operands):
        return 0
    other_is_the_default = other.share == 1 and own != other
    return own.share * (1 if other_is_the_default else _SHARE_OF_ANOTHER_FULL_SIZE)
