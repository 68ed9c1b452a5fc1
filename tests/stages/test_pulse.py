"""Tests the timing of the bursts of the stage `pulse`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetburn.stages.base import Go
from fleetburn.stages.pulse.runner import next_burst
from support.stages import simulated_stage, total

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
