"""Measures how much CPU time the driver uses."""

from ..context import StageContext, StageFactory
from .definition import ProbeSpec
from .rounds import ProbeResult, ProbeStage, Quantity, Round
from .sums import Counters, driver_engine

_PER_LAUNCH = Quantity("cpu-time-a-launch", "latency", "us")
_FREE = Quantity("cpu-free-while-asleep", "overlap", "%")
_BESIDE = Quantity("cpu-speed-beside-launches", "overlap", "%")


class CpuFactory(StageFactory[ProbeSpec]):
    def stage(self, context: StageContext) -> ProbeStage:
        engine, cores = driver_engine(context), context.device.cores
        counters = Counters(engine, context)

        def one_round() -> Round:
            values = {
                _PER_LAUNCH: 1e6 * engine.cpu_seconds_per_launch(),
                _FREE: 100 * max(0.0, 1 - engine.cpu_share_while_asleep()),
            }
            if "all" in cores.can_be_busy:
                alone_s = engine.cpu_work_seconds(beside_launches=False)
                values[_BESIDE] = 100 * alone_s / engine.cpu_work_seconds(beside_launches=True)
            yield ProbeResult(counters.check(), values)

        workload = context.workload(self.spec, cores.description)
        return ProbeStage(workload, one_round, context.device)
