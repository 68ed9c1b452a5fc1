"""Chooses the factory of a probe."""

from ..context import StageContext, StageFactory
from .copies import CopiesFactory
from .cpu import CpuFactory
from .definition import Probe, ProbeSpec
from .launch import LaunchFactory
from .overlap import OverlapFactory
from .pairs import PairsFactory

_FACTORIES: dict[Probe, type[StageFactory[ProbeSpec]]] = {
    "pairs": PairsFactory,
    "launch": LaunchFactory,
    "cpu": CpuFactory,
    "overlap": OverlapFactory,
    "copies": CopiesFactory,
}


def probe_factory(spec: ProbeSpec, context: StageContext) -> StageFactory[ProbeSpec]:
    return _FACTORIES[spec.of](spec, context)


Factory = probe_factory
