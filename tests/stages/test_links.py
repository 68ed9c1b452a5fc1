"""Tests the stage `links` against lost copies."""

import itertools
from dataclasses import replace

import pytest

from fleetburn.backends.device import Copy
from support.stages import simulated_stage, total


@pytest.mark.parametrize("lost", range(6, 10))
@pytest.mark.parametrize("direction", ["to-gpu", "from-gpu", "both"])
def test_any_copy_that_never_arrives_is_found(direction, lost):
    stage, copies = simulated_stage(kind="links", direction=direction), itertools.count()
    submit = stage.engine.submit

    def losing(step):
        if not isinstance(step, Copy):
            return step
        return replace(step, routes=tuple(route for route in step.routes if next(copies) != lost))

    stage.engine.submit = lambda batch: submit([losing(step) for step in batch])
    assert total(stage).wrong == 1
