"""Runs stages on a simulated GPU, in the test's own process."""

from fleetburn.backends.simulated.device import SimulatedDevice
from fleetburn.backends.simulated.gpu import SimulatedGpu
from fleetburn.backends.simulated.state_file import new_state_file
from fleetburn.plan.options import make_plan
from fleetburn.stages.base import Go, Work
from fleetburn.stages.context import StageContext, factory_for


def simulated_stage(duration=60, **entry):
    profile = {"stages": [{"duration": duration, **entry}]}
    plan = make_plan({"profile": profile, "simulate": {"speed": 1e6}})
    with new_state_file(1) as state_file:  # the device keeps its mapping
        device = SimulatedDevice(SimulatedGpu(plan, "host", 0, 1, state_file))
    factory = factory_for(plan.stages[0], StageContext(device))
    factory.precompute()
    device.begin(plan.stages[0], None)
    return factory.stage(factory.context)


def total(stage, seconds=60):
    return sum(stage.run(Go(seconds, 0), lambda: False), Work())
