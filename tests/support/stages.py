"""Stages on a simulated GPU, in the test's own process."""

from fleetburn.plan.options import make_plan
from fleetburn.simulation.board import new_board
from fleetburn.simulation.device import SimulatedDevice
from fleetburn.stages.base import Go, Work
from fleetburn.stages.registry import recipe_for
from fleetburn.stages.setting import Setting


def simulated_stage(duration=60, **entry):
    profile = {"stages": [{"duration": duration, **entry}]}
    plan = make_plan({"profile": profile, "simulate": {"speed": 1e6}})
    with new_board(1) as board:  # the device keeps its mapping
        device = SimulatedDevice(plan, "host", 0, 1, board)
    recipe = recipe_for(plan.stages[0], Setting(device))
    recipe.precompute()
    device.begin(plan.stages[0], None)
    return recipe.stage(recipe.setting)


def total(stage, seconds=60):
    return sum(stage.run(Go(seconds, 0), lambda: False), Work())
