"""Builds stages in this process, for benchmarks that time or profile them without a burn."""

import os
from collections.abc import Iterator

os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as in a worker

from fleetburn.backends.nvidia.device import CudaDevice
from fleetburn.model.plan import Plan
from fleetburn.model.record import Identity
from fleetburn.model.stage import StageSpec
from fleetburn.stages.base import Stage
from fleetburn.stages.context import StageContext, factory_for


def each_stage(gpu: Identity, plan: Plan) -> Iterator[tuple[CudaDevice, StageSpec, Stage]]:
    """Yield each stage that this GPU can run alone. The next one takes over its memory."""
    device = CudaDevice(gpu)
    specs = [spec for spec in plan.stages if not spec.skip_reason(device.capability, gpus=1)]
    factories = [factory_for(spec, StageContext(device)) for spec in specs]
    device.reserve(max(factory.memory_bytes() for factory in factories))
    for factory in factories:
        factory.precompute()
        device.begin(factory.spec, None)
        yield device, factory.spec, factory.stage(factory.context)
