"""The parts that keep a long burn small, and a troubled one short. Time is handed to them."""

from dataclasses import dataclass, field
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleetburn.agent.gpu_run import State
from fleetburn.agent.hang_budget import HangBudget
from fleetburn.agent.telemetry.health_log import HealthLog
from fleetburn.agent.telemetry.sensor_log import TelemetryLog
from fleetburn.backends.hardware import Sample, process_label
from fleetburn.model.record import Health, Problem

DAYS_S = 72 * 3600


def test_one_sample_in_72_hours_is_not_lost():
    log, odd_s = TelemetryLog(), 100_000
    for at_s in range(0, DAYS_S, 10):
        usual = Sample(60, 65, 690, 1400, 2619, 0x4, xids=())
        odd = Sample(91, 99, 950, 210, 2619, 0x44, xids=(92,))
        log.add(odd if at_s == odd_s else usual, at_s, loaded=True)
    telemetry = log.result()
    core, clock = telemetry.core_c, telemetry.sm_clock_mhz
    assert (core.values[int(odd_s / core.step_s)], len(core.values) <= 300) == (91, True)
    assert (min(clock.values), telemetry.power_w.stats.maximum) == (210, 950)
    assert [(e.bit, e.first_at_s) for e in telemetry.clock_events] == [(0x4, 0), (0x40, odd_s)]
    assert [(xid.code, xid.first_at_s) for xid in log.xids()] == [(92, odd_s)]
    assert telemetry.last_samples[-1].at_s == DAYS_S - 10


@given(st.lists(st.integers(0, 2**63), min_size=1, max_size=200))
def test_a_counters_history_stays_small_and_keeps_its_extremes(values):
    log = HealthLog()
    for at_s, value in enumerate(values):
        log.add(Health(ecc_corrected=value), at_s, steady=True)
    changes = [c.value for history in log.history().values() for c in history.changes]
    kept = [values[0], *changes]
    assert (min(kept), max(kept), kept[-1]) == (min(values), max(values), values[-1])
    assert len(changes) <= 11


def test_the_worst_minute_is_kept():
    log = HealthLog()
    for at_s in range(0, 3600, 3):
        log.add(Health(pcie_replays=at_s // 60 + min(max(at_s - 900, 0), 30) * 10), at_s, True)
    assert log.history()["pcie_replays"].worst_minute == 301


def test_a_link_counts_only_where_it_stayed_so_under_load():
    log = HealthLog()
    readings = [(1, False), (1, False), (5, True), (5, True), (2, True), (5, True), (1, False)]
    for at_s, (generation, steady) in enumerate([*readings, (3, True), (3, True)]):
        log.add(Health(pcie_generation=generation), at_s, steady)
    assert [change.value for change in log.history()["pcie_generation"].changes] == [5, 3]


@pytest.mark.parametrize(
    ("pids", "visits"), [([7], 0), ([7, 8], 0), ([90210], 0), ([7, 77], 1), ([90210, 90211], 1)]
)
def test_our_own_worker_is_no_visitor_even_under_another_pid(pids, visits):
    log = HealthLog()
    log.note_processes(Health(processes=tuple(process_label("python", n) for n in pids)), {7, 8})
    assert log.visits == visits


@dataclass
class Run:
    state: State = State.IDLE
    silent_s: float = 0
    log: SimpleNamespace = field(default_factory=lambda: SimpleNamespace(problems=[]))

    def close(self, problem):
        self.state = State.ENDED
        self.log.problems.append(problem)


def wait_for_hangs(budget, runs, hanging, watchdog_s=30):
    """The seconds until the others can go on."""
    for run in hanging:
        run.state = State.LOADED
    waited_s = 0
    while any(run.state is State.LOADED for run in hanging):
        waited_s += 0.25
        for run in hanging:
            run.silent_s = waited_s
            if waited_s > watchdog_s:
                run.close(Problem("hang", ""))
        budget.tick(0.25, runs)
    budget.tick(0, runs)
    return waited_s


def test_seven_gpus_that_hang_one_after_another_cost_less_than_a_minute():
    runs, budget = [Run() for _ in range(8)], HangBudget(30, ())
    assert sum(wait_for_hangs(budget, runs, [run]) for run in runs[1:]) < 53
    kinds = [problem.kind for run in runs for problem in run.log.problems]
    assert kinds == ["hang", "hang", *["not_run"] * 5]


def test_after_one_hang_a_neighbour_may_still_be_late_and_the_last_gpus_get_less_time():
    runs, budget = [Run() for _ in range(3)], HangBudget(30, ())
    wait_for_hangs(budget, runs, runs[:1], watchdog_s=40)
    for _ in range(50):
        runs[1].state, runs[1].silent_s = State.PREPARING, 8
        budget.tick(8, runs)
        assert runs[1].state is State.PREPARING
        runs[1].state = State.IDLE
        budget.tick(0, runs)
    assert wait_for_hangs(budget, runs, runs[1:]) < 12


def test_gpus_that_hang_together_all_get_the_whole_timeout():
    runs = [Run() for _ in range(3)]
    wait_for_hangs(HangBudget(30, ()), runs, runs[1:])
    assert [problem.kind for run in runs for problem in run.log.problems] == ["hang", "hang"]
