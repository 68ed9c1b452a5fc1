"""Tests the stage `units` against broken engines, and the CPU's side of its checks."""

import math
from fractions import Fraction

import numpy as np
import pytest

from fleetburn.plan.fit import fit_to_host
from fleetburn.plan.options import make_plan
from fleetburn.stages.compute.simulated import SimulatedCompute
from fleetburn.stages.units import formats, numbers
from fleetburn.stages.units.arithmetic import arithmetic_of
from fleetburn.stages.units.definition import KERNELS
from support.stages import simulated_stage, total

SEEDS = np.random.default_rng(0).integers(0, 2**32, 128, np.uint32)
TENSOR = ("tensor", "tensor-bursts", "tensor-mma")


@pytest.mark.parametrize("work", KERNELS)
def test_a_wrong_sm_is_named_and_no_other(monkeypatch, work):
    collect = SimulatedCompute.collect

    def faulty(engine):
        batch = collect(engine)
        words = batch.results.data.view(np.uint32).reshape(len(batch.multiprocessors), -1)
        words[batch.multiprocessors.index(17), 11] ^= 1
        return batch

    monkeypatch.setattr(SimulatedCompute, "collect", faulty)
    done = total(simulated_stage(kind="units", work=work))
    assert [mismatch.multiprocessors for mismatch in done.mismatches] == [(17,)] * 3
    assert sorted(done.multiprocessors) == [sm for sm in range(132) if sm != 17]
    assert (done.seconds >= 60, done.rated_s) == (True, 0)


@pytest.mark.parametrize(
    ("capability", "lacking"),
    [
        (70, {*TENSOR, "bulk", "cluster"}),
        (75, {"bulk", "cluster"}),
        (89, {"bulk", "cluster"}),
        (90, set()),
        (120, set()),
    ],
)
def test_a_card_that_lacks_a_unit_gives_its_time_to_the_others(capability, lacking):
    plan = fit_to_host(make_plan({"stages": "units", "duration": 60}), {0: capability})
    assert {stage.work for stage in plan.stages if not stage.duration_s} == lacking
    assert plan.duration_s == pytest.approx(60)


@pytest.mark.parametrize("capability", [70, 75, 80, 90])
@pytest.mark.parametrize("work", KERNELS)
def test_a_wrong_seed_changes_a_value_beyond_the_tolerance(work, capability):
    arithmetic = arithmetic_of(work, capability)
    right = arithmetic.values(SEEDS, 2)
    for bit in (0, 15, 30, 31):
        changed = SEEDS.copy()
        changed[-1] ^= 1 << bit
        distance = np.abs((arithmetic.values(changed, 2) - right).view(np.int32).astype(np.int64))
        assert distance.max() > 2 * arithmetic.tolerance_per_step


@pytest.mark.parametrize("work", sorted(KERNELS.keys() - {*TENSOR, "atomics"}))
def test_a_launch_that_shifts_the_work_only_shifts_the_values(work):
    """The exceptions choose B, and their cells, by the work's number and not by the thread's."""
    arithmetic = arithmetic_of(work, 90)
    shifted = arithmetic.values(np.roll(SEEDS, arithmetic.turn), 2)
    assert (shifted == np.roll(arithmetic.values(SEEDS, 2), arithmetic.turn)).all()


@pytest.mark.parametrize("narrow", [formats.FP16, formats.BF16, formats.E4M3, formats.E5M2])
def test_rounding_gives_the_nearest_number_and_the_even_one_in_a_tie(narrow):
    random = np.random.default_rng(1)
    # With so few bits, many of these lie halfway.
    limit = 2 ** (narrow.fraction_bits + 3)
    given = np.ldexp(random.integers(-limit, limit, 2000), random.integers(-30, 8, 2000))

    def nearest(number):
        exponent = max(math.floor(math.log2(abs(number) or 1)), narrow.lowest_exponent)
        unit = Fraction(2) ** (exponent - narrow.fraction_bits)
        return max(-narrow.largest, min(round(Fraction(number) / unit) * unit, narrow.largest))

    assert narrow.rounded(given).tolist() == [nearest(number) for number in given]


def test_one_wrong_last_bit_of_packed_arithmetic_always_shows(monkeypatch):
    right, rounded, calls = numbers.packed_halves(70, SEEDS, 32), formats.NarrowFormat.rounded, []

    def wrong_once(narrow, exact):
        result = rounded(narrow, exact)
        calls.append(narrow)
        if len(calls) == 7:
            result[3, 0] = (result[3, 0].astype(np.float16).view(np.uint16) ^ 1).view(np.float16)
        return result

    monkeypatch.setattr(formats.NarrowFormat, "rounded", wrong_once)
    assert (numbers.packed_halves(70, SEEDS, 32) != right).all()
