"""Tests the stage `memory` against bad memory cells."""

import itertools

import numpy as np
import pytest

from fleetburn.backends.simulated.memory import SimulatedPatterns
from fleetburn.numerics.patterns import solid_pattern
from support.stages import simulated_stage, total


@pytest.mark.parametrize("access", ["sequential", "strided", "random"])
def test_every_order_meets_every_pattern_and_only_plain_reads_are_rated(access):
    stage, steps = simulated_stage(kind="memory", access=access), []
    submit = stage.engine.submit
    stage.engine.submit = lambda batch: (steps.extend(batch), submit(batch))
    assert total(stage).wrong == 0
    checks = [step for step in steps if step.action != "fill"]
    assert {step.pattern.name for step in checks} == {"address", "moving-inversion", "random"}
    assert {step.access for step in checks} == {access}
    assert {step.descending for step in checks if step.action == "invert"} == {False, True}
    assert {step.action for step in steps if step.rated} == {"check"}
    assert steps[-1].action == "check"


def test_the_solid_patterns_set_any_two_bits_of_a_word_apart():
    words = [solid_pattern(number).addend for number in range(7)]
    for low, high in itertools.combinations(range(64), 2):
        assert any((word >> low ^ word >> high) & 1 for word in words)


def stuck(value):
    def change(words):
        words[700] = words[700] & ~np.uint64(1 << 40) | np.uint64(value << 40)

    return change


def shared_cell(words):
    words[700] = words[700 - 512]


@pytest.mark.parametrize("change", [stuck(0), stuck(1), shared_cell])
def test_a_bad_cell_gives_its_offset_and_address(monkeypatch, change):
    sweep, addresses = SimulatedPatterns._sweep, set()

    def faulty(engine, step):
        change(step.buffer.data.view(np.uint64))
        addresses.add(step.buffer.address + 5600)
        return sweep(engine, step)

    monkeypatch.setattr(SimulatedPatterns, "_sweep", faulty)
    mismatch = total(simulated_stage(kind="memory", access="sequential")).mismatches[0]
    assert (mismatch.first_offset, {mismatch.examples[0].address}) == (5600, addresses)
    assert change is shared_cell or mismatch.bits == (40,)
