"""Measures what launches, waits, events and graphs cost, on an idle host and on a busy one."""

from typing import get_args

import numpy as np

from ..context import StageContext, StageFactory
from .definition import ProbeSpec
from .engine import Call
from .rounds import ProbeResult, ProbeStage, Quantity, Round
from .sums import Counters, driver_engine

_SUFFIXES = {"all": "-cores-busy", "core-0": "-core-0-busy"}


class LaunchFactory(StageFactory[ProbeSpec]):
    def stage(self, context: StageContext) -> ProbeStage:
        engine, cores = driver_engine(context), context.device.cores
        counters = Counters(engine, context)

        def calls(suffix: str) -> Round:
            for call in get_args(Call):
                each_us = 1e6 * engine.call_seconds(call)
                # Use the mean: the median would hide a driver that stalls on every tenth call.
                values = {
                    Quantity(f"{call}{suffix}", "latency", "us"): each_us.mean(),
                    Quantity(f"{call}{suffix}-p99", "tail", "us"): np.percentile(each_us, 99),
                }
                yield ProbeResult(counters.check(), values)

        def one_round() -> Round:
            yield from calls("")
            for which in cores.can_be_busy:
                with cores.busy(which):
                    yield from calls(_SUFFIXES[which])

        workload = context.workload(self.spec, cores.description)
        return ProbeStage(workload, one_round, context.device)
