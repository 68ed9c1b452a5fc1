"""Tests that the pacer keeps a GPU's queue full for the time asked."""

import math
import random

from hypothesis import given
from hypothesis import strategies as st

from fleetburn.stages.base import Work
from fleetburn.stages.pacing import Pacer


@given(st.floats(0.001, 5), st.floats(1e-4, 0.3), st.integers(1, 500), st.integers())
def test_the_pacer_fills_its_time_and_little_more(duration_s, unit_s, most, seed):
    noise, queued = random.Random(seed), []

    class Load:
        max_units = most
        submit = queued.append

        def collect(self):
            assert len(queued) <= 2
            assert 1 <= queued[0] <= most
            return Work(queued.pop(0) * unit_s * noise.uniform(0.99, 1.01))

    done_s = math.fsum(work.seconds for work in Pacer().run(Load(), duration_s, lambda: False))
    assert duration_s - 1e-9 <= done_s <= duration_s * 1.02 + 1.02 * unit_s
