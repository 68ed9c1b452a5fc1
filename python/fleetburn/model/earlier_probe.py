"""A host learns this much of its baseline, to decide whether to measure a probe again."""

from collections.abc import Mapping
from dataclasses import dataclass

MOST_REPEATS_S = 300.0  # that repeats and their pauses may add to a whole run


@dataclass(frozen=True)
class EarlierProbe:
    uuid: str
    index: int  # tells GPUs apart that share a UUID
    stage: str
    settings: str
    figures: Mapping[str, tuple[float, ...]]  # value, error and spread, by name and size
