"""The compute, memory, links and pulse stages, against broken engines and plain Python."""

import itertools
import math
import random
from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetburn.backends.device import Copy
from fleetburn.backends.simulated.memory import SimulatedPatterns
from fleetburn.errors import UsageError
from fleetburn.model.memory_amount import MemoryAmount
from fleetburn.numerics.patterns import solid_pattern
from fleetburn.plan.options import make_plan
from fleetburn.stages.base import Go, Work
from fleetburn.stages.budget import MIB
from fleetburn.stages.compute import arithmetic
from fleetburn.stages.compute.fma import fma32, fma64
from fleetburn.stages.compute.simulated import SimulatedCompute
from fleetburn.stages.context import StageContext, factory_for
from fleetburn.stages.gemm.precision import PRECISIONS
from fleetburn.stages.gemm.sizing import plan_ring
from fleetburn.stages.pacing import Pacer
from fleetburn.stages.pulse.runner import next_burst
from support.stages import simulated_stage, total

WORKS = list(arithmetic.ARITHMETIC)


def test_fma64_rounds_once():
    a, b, c = np.random.default_rng(1).standard_normal((3, 2000))
    c[:1000] = -(a * b)[:1000]  # all but the product's rounding error cancels
    exact = [Fraction(x) * Fraction(y) + Fraction(z) for x, y, z in zip(a, b, c, strict=True)]
    assert fma64(a, b, c).tolist() == [float(value) for value in exact]


@pytest.mark.parametrize("sign", [1, -1])
def test_fma32_rounds_once_where_twice_would_differ(sign):
    # The product lies halfway between two floats, and only the tiny addend breaks the tie.
    a, tiny = np.float32([1 + 2**-12]), np.float32([2**-80])
    assert fma32(sign * a, a, sign * tiny)[0] == sign * np.float32(1 + 2**-11 + 2**-23)
    assert fma32(sign * a, a, -sign * tiny)[0] == sign * np.float32(1 + 2**-11)


@pytest.mark.parametrize("bit", range(32))
def test_one_wrong_bit_in_many_words_does_not_cancel_in_a_threads_value(bit):
    words = np.random.default_rng(bit).integers(0, 2**32, (56, 500), np.uint32)
    assert (arithmetic._fold(*words) != arithmetic._fold(*(words ^ np.uint32(1 << bit)))).all()


@pytest.mark.parametrize("factor", [-1, 2, 1.001])
def test_a_special_function_that_is_always_off_lies_outside_the_slack(monkeypatch, factor):
    special, seeds = arithmetic.ARITHMETIC["special"], np.arange(8, dtype=np.uint32)
    right = special.values(seeds, 64)
    off = (lambda x: factor * np.sin(x), *arithmetic._SPECIAL_FUNCTIONS[1:])
    monkeypatch.setattr(arithmetic, "_SPECIAL_FUNCTIONS", off)
    distance = np.abs((special.values(seeds, 64) - right).view(np.int32))
    assert (distance > 64 * special.slack_per_step).all()


def broken_compute(monkeypatch, change):
    collect = SimulatedCompute.collect

    def faulty(engine):
        batch = collect(engine)
        words = batch.results.data.view(np.uint32).reshape(len(batch.multiprocessors), -1)
        return change(batch, words) or batch

    monkeypatch.setattr(SimulatedCompute, "collect", faulty)


@pytest.mark.parametrize("work", WORKS)
def test_a_healthy_gpu_computes_on_every_sm(work):
    done = total(simulated_stage(kind="compute", work=work))
    assert (done.wrong, sorted(done.multiprocessors)) == (0, list(range(132)))


@pytest.mark.parametrize("word", [0, 1], ids=["first round", "later round"])
@pytest.mark.parametrize("work", WORKS)
def test_a_wrong_sm_is_named(monkeypatch, work, word):
    def change(batch, words):
        words[batch.multiprocessors.index(17), 10 + word] ^= 1

    broken_compute(monkeypatch, change)
    done = total(simulated_stage(kind="compute", work=work))
    assert [mismatch.multiprocessors for mismatch in done.mismatches] == [(17,)] * 3


@pytest.mark.parametrize("work", WORKS)
def test_sms_that_are_all_wrong_alike_do_not_outvote_the_cpu(monkeypatch, work):
    def change(_, words):
        words += 1000

    broken_compute(monkeypatch, change)
    done = total(simulated_stage(kind="compute", work=work))
    assert done.wrong == done.checked > 0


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


@pytest.mark.parametrize("entry", [{"kind": "memory"}, {"kind": "links"}], ids=str)
def test_a_sweep_that_left_words_out_is_no_pass(monkeypatch, entry):
    sweep = SimulatedPatterns._sweep
    monkeypatch.setattr(SimulatedPatterns, "_sweep", lambda *a: replace(sweep(*a), visited=1))
    done = total(simulated_stage(**entry))
    assert done.wrong == done.checked > 0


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


FREQUENCIES = st.lists(st.sampled_from([0.5, 1, 4, 10, 50]), min_size=1, max_size=4)
START = 1_800_000_000.25


@given(FREQUENCIES, st.floats(0, 0.99), st.floats(0, 59), st.floats(0, 0.99))
def test_gpus_that_ask_at_different_moments_get_the_same_burst(frequencies, phase, early, share):
    go = Go(60, START)
    burst = next_burst(START + early, go, frequencies, phase)
    later = START + early + share * max(0, burst.at - START - early - 1e-5)
    assert next_burst(later, go, frequencies, phase) == burst


def test_every_frequency_gets_its_turn():
    go, now, lengths = Go(7, START), START, set()
    while (burst := next_burst(now, go, [50, 10, 4, 1], 0.3)).at < START + 7:
        lengths.add(burst.seconds)
        now = burst.at + burst.seconds
    assert lengths == {0.01, 0.05, 0.125, 0.5}


@given(st.floats(0, 5), st.sampled_from([1, 10, 50]))
def test_hosts_stay_out_of_step_whenever_their_stage_began(delay, hertz):
    ours = next_burst(START + 6, Go(60, START), [hertz], phase=0)
    theirs = next_burst(START + 6, Go(60, START + delay), [hertz], phase=0.5)
    assert abs(ours.at - theirs.at) == pytest.approx(ours.seconds, abs=1e-5)


@pytest.mark.parametrize("seconds", [0.01, 0.4, 7, 60])
def test_a_pulse_stage_works_half_its_time_and_at_least_once(seconds):
    done = total(simulated_stage(duration=1, kind="pulse", frequencies=1), seconds)
    assert done.checked == done.produced > 2
    assert seconds <= done.seconds < seconds + 1.2
    assert (done.produced - 2) / 12 == pytest.approx(max(seconds, 1) / 2, rel=0.2)


@given(st.floats(0.001, 5), st.floats(1e-4, 0.3), st.integers(1, 500), st.integers())
def test_the_pacer_fills_its_time_and_little_more(duration_s, unit_s, most, seed):
    noise, queued = random.Random(seed), []

    class Load:
        most_units = most
        submit = queued.append

        def collect(self):
            assert len(queued) <= 2
            assert 1 <= queued[0] <= most
            return Work(queued.pop(0) * unit_s * noise.uniform(0.99, 1.01))

    done_s = math.fsum(work.seconds for work in Pacer().run(Load(), duration_s, lambda: False))
    assert duration_s - 1e-9 <= done_s <= duration_s * 1.02 + 1.02 * unit_s


class Card:
    free_bytes, usable_bytes = 80_000 * MIB, 79_744 * MIB
    multiprocessors, has_fast_fp64 = 132, True


@given(st.sampled_from(list(PRECISIONS.values())), st.integers(1, 79_744))
def test_a_ring_stays_inside_its_memory_or_is_refused(precision, mib):
    amount = MemoryAmount(size_bytes=mib * MIB)
    try:
        ring = plan_ring(precision, None, precision.inner, 2, amount, Card())
    except UsageError:
        assert mib < 400  # it shrinks its matrices first
        return
    operands = 2 * (2 * ring.shape.size + 257) * precision.inner * precision.operand_bytes
    assert ring.slots >= 4
    assert 0 <= mib * MIB - operands - ring.slots * ring.slot_bytes <= ring.slot_bytes + MIB


@pytest.mark.parametrize(("multiprocessors", "size"), [(10, 1024), (40, 2048), (128, 4096)])
def test_a_card_with_slow_fp64_gets_products_that_are_not_taken_for_a_hang(multiprocessors, size):
    card = Card()
    card.multiprocessors, card.has_fast_fp64 = multiprocessors, False
    assert plan_ring(PRECISIONS["fp64"], None, 8192, 2, MemoryAmount(), card).shape.size == size
    with pytest.raises(UsageError, match="would take about"):
        plan_ring(PRECISIONS["fp64"], 16384, 16384, 2, MemoryAmount(), card)


def test_no_stage_takes_more_memory_than_was_allowed():
    plan = make_plan({"memory": "4GiB"})
    card = Card()
    card.capability = 90
    assert (
        max(factory_for(spec, StageContext(card)).memory_bytes() for spec in plan.stages) == 2**32
    )
