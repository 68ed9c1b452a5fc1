"""Tests the checks that the stages `memory` and `links` share."""

from dataclasses import replace

import pytest

from fleetburn.backends.simulated.memory import SimulatedPatterns
from support.stages import simulated_stage, total


@pytest.mark.parametrize("entry", [{"kind": "memory"}, {"kind": "links"}], ids=str)
def test_a_sweep_that_left_words_out_does_not_pass(monkeypatch, entry):
    sweep = SimulatedPatterns._sweep
    monkeypatch.setattr(SimulatedPatterns, "_sweep", lambda *a: replace(sweep(*a), visited=1))
    done = total(simulated_stage(**entry))
    assert done.wrong == done.checked > 0
