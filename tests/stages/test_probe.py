"""Tests the driver probes: their physics, their checks and their figures."""

from dataclasses import replace

import numpy as np
import pytest

from fleetburn.errors import FormatError
from fleetburn.plan.options import make_plan
from fleetburn.stages.base import Go, Work
from fleetburn.stages.probe import liquid
from fleetburn.stages.probe import simulated as probes
from fleetburn.stages.probe.simulated import SimulatedDriver
from fleetburn.store.records import parse_record, read_record, record_text
from support.burns import reading, the_host
from support.commands import DATA, serious
from support.forked import fleetburn
from support.stages import simulated_stage, total

PROBES = ("pairs", "launch", "cpu", "overlap", "copies")


@pytest.fixture(scope="module")
def cell():
    return liquid.new_cell(0)


def probed(name):
    return total(simulated_stage(1, kind="probe", of=name), seconds=0)


def test_a_force_is_the_slope_of_the_energy(cell):
    step, (exact, _) = 2.0**-20, liquid.forces(cell.atoms)
    moved = [cell.atoms.astype(float) for _ in range(2)]
    moved[0][7, 1] += step
    moved[1][7, 1] -= step
    higher, lower = (liquid.forces(atoms)[0][7, 3] for atoms in moved)
    assert exact[7, 1] == pytest.approx((lower - higher) / (2 * step), rel=1e-6)
    assert np.abs(exact[:, :3].sum(axis=0)).max() < 1e-6


def test_the_lists_hold_every_neighbour_within_the_cut_off(cell):
    steps, numbers = cell.neighbours[..., :3], cell.neighbours[..., 3]
    apart = cell.atoms[:, np.newaxis, :3] - cell.atoms[numbers, :3] - steps * liquid.SIDE_NM
    listed = (np.linalg.norm(apart, axis=2) < liquid._CUT_OFF_NM).sum(axis=1)
    within = (liquid._distances_squared(cell.atoms) < liquid._CUT_OFF_NM**2).sum(axis=1)
    assert listed.tolist() == within.tolist()
    assert within.min() > 80


@pytest.mark.parametrize(("factor", "right"), [(1 + 2**-22, True), (1.001, False), (np.nan, False)])
def test_forces_may_differ_from_the_cpus_only_by_rounding(monkeypatch, factor, right):
    bits = probes._force_bits

    def scaled(atoms):
        return (bits(atoms).view(np.float32) * np.float32(factor)).view(np.uint32)

    monkeypatch.setattr(probes, "_force_bits", scaled)
    work = probed("pairs")
    assert (work.wrong, len(work.ballots)) == ((0, 1) if right else (work.checked, 0))


@pytest.mark.parametrize("name", ["launch", "cpu", "overlap"])
def test_a_kernel_that_the_driver_drops_is_one_wrong_result(monkeypatch, name):
    cost, lost = SimulatedDriver._cost, [1]

    def dropping(self, kernels):
        self.kernels += lost.pop() if lost else 0
        return cost(self, kernels)

    monkeypatch.setattr(SimulatedDriver, "_cost", dropping)
    assert probed(name).wrong == 1


@pytest.mark.parametrize("name", PROBES)
def test_even_the_shortest_probe_repeats_each_figure_and_checks_its_work(name):
    work = probed(name)
    assert (work.wrong, work.checked > 5, work.checked) == (0, True, work.produced)
    assert {each.repeats for each in work.measures} == {5}
    assert len({(each.name, each.size) for each in work.measures}) == len(work.measures)


def test_the_sizes_span_what_the_manual_says():
    pairs, copies = ([each.size for each in probed(name).measures] for name in ("pairs", "copies"))
    assert (min(pairs), max(pairs), min(copies), max(copies)) == (1000, 3_000_000, 2**12, 2**28)
    assert len(copies) == 9 * 2 * 2 * 2  # sizes, ways, kinds of memory and nodes


def test_the_first_round_and_one_disturbed_round_move_no_figure(monkeypatch):
    seconds = iter([50e-6, 2e-6, 90e-6, 2e-6, 2e-6, 2e-6])
    monkeypatch.setattr(SimulatedDriver, "cpu_seconds_per_launch", lambda self: next(seconds))
    assert probed("cpu").measures[0].median == 2


@pytest.mark.parametrize("name", ["launch", "copies"])
def test_the_best_rounds_are_the_shortest_times_and_the_highest_rates(name):
    gains = [
        (each.best_sixth - each.median) * (-1 if each.unit == "us" else 1)
        for each in probed(name).measures
    ]
    assert min(gains) >= 0 < max(gains)


def test_only_the_pulse_stage_reports_a_swing(burn_arguments, tmp_path):
    assert fleetburn(*burn_arguments(gpus=4, speed=20), "10", "--stages", "pulse,units").status == 0
    assert [pulse["gpu"] for pulse in the_host(tmp_path)["pulses"]] == [0, 1, 2, 3]


def test_a_stopped_probe_gives_no_figures():
    work = sum(simulated_stage(kind="probe", of="launch").run(Go(60, 0), lambda: True), Work())
    assert (work.checked, work.measures) == (1, ())


def test_gpus_take_turns_at_the_probes_that_use_the_host():
    stages = make_plan({"profile": "upgrade", "stages": "probe"}).stages
    assert {spec.of: spec.turns(8) for spec in stages} == {**dict.fromkeys(PROBES, 8), "pairs": 1}


def test_a_record_with_absurdly_many_figures_is_refused():
    record = read_record(DATA / "upgrade-runs/overlap/records/h100.json")
    (gpu,) = record.gpus
    stage = replace(gpu.stages[0], measures=gpu.stages[0].measures * 500)
    with pytest.raises(FormatError, match="2500 entries in one list"):
        parse_record(record_text(replace(record, gpus=(replace(gpu, stages=(stage,)),))))


@pytest.mark.parametrize(
    "stages", [["--profile", "upgrade", "--stages", "probe"], ["--stages", "pulse"]]
)
def test_another_process_is_noticed_in_stages_without_a_rate(burn_arguments, tmp_path, stages):
    done = fleetburn(*burn_arguments(reading("busy", gpu=0, after=1), gpus=1, speed=50), *stages)
    assert (done.status, serious(the_host(tmp_path))) == (3, {("busy", "incomplete", 0)})
