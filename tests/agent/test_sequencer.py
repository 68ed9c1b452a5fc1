"""The order of stages, repeats and new workers, while GPUs drop out of the run."""

import itertools
from types import SimpleNamespace

import pytest

from fleetburn import api
from fleetburn.agent.gpu_run import GpuRun, State
from fleetburn.agent.remeasure import RemeasurePolicy
from fleetburn.agent.sequencer import StageSequencer
from fleetburn.plan.fit import fit_to_host
from fleetburn.plan.options import make_plan
from support.forked import fork_workers


def test_a_gpu_that_dies_while_workers_are_replaced_takes_no_other_along(tmp_path, monkeypatch):
    """GPU 1 is within 7% of its peers' median only for as long as GPU 2 is one of them."""
    fork_workers(monkeypatch)
    start_worker = GpuRun.start_worker

    def start_and_lose_gpu_2(run, positions, peers):
        start_worker(run, positions, peers)
        if peers and run.identity.index == 2:
            run.worker.kill()

    monkeypatch.setattr(GpuRun, "start_worker", start_and_lose_gpu_2)
    slow = [{"gpu": gpu, "kind": "slow", "factor": 0.905, "stage": "compute"} for gpu in (1, 2)]
    host = {"gpus": 3, "model": "l40s", "speed": 100, "faults": slow}
    report = api.burn(12, output=tmp_path, simulate=host, stages="compute-fma,links-peer")
    (judged,) = report.hosts.values()
    assert {(f.code, f.gpu) for f in judged.findings if f.severity != "info"} == {("crash", 2)}
    assert {rate.gpu for rate in judged.rates if rate.stage == "links-peer"} == {0, 1}


class ScriptedRun:
    """Stands in for a GpuRun, and refuses to load a stage that its worker has not prepared."""

    def __init__(self, index):
        self.identity, self.state = SimpleNamespace(index=index), State.IDLE
        self.worker = self.prepared = self.after = None
        self.loaded = []

    def start_worker(self, positions, peers):
        self.prepared, self.state, self.after = None, State.PREPARING, State.IDLE

    def prepare(self, position, peer):
        self.prepared, self.state, self.after = position, State.PREPARING, State.READY

    def skip(self, position, reason):
        self.prepared = "skipped"

    def go(self, go):
        assert self.prepared is not None
        self.loaded.append(self.prepared)
        self.state, self.after = State.LOADED, State.IDLE

    def repeat(self):
        if self.prepared != "skipped":
            self.state = State.READY

    def latest_result(self):
        return self.loaded

    def close(self):
        self.state = State.ENDED


@pytest.mark.parametrize("lost_at", range(40))
def test_no_worker_is_asked_to_repeat_a_stage_that_it_never_prepared(monkeypatch, lost_at):
    """Here every stage looks marginal from the moment at which a GPU is lost."""
    monkeypatch.setattr(RemeasurePolicy, "wants_repeat", lambda _, results: len(results) == 2)
    plan = make_plan({"stages": "compute-fma,links-peer,pulse", "profile": "soak"})
    plan = fit_to_host(plan, dict.fromkeys(range(3), 90))
    runs = [ScriptedRun(index) for index in range(3)]
    no_loads = SimpleNamespace(is_running=False, start=lambda spec, gpus: None)
    sequencer = StageSequencer(plan, 3, runs, no_loads)
    for step in itertools.takewhile(lambda _: runs[0].state is not State.ENDED, range(1000)):
        for run in sequencer.runs_in(State.PREPARING, State.LOADED):
            run.state = run.after
        if step == lost_at:
            runs[2].close()
        (sequencer.go if sequencer.all_ready else sequencer.advance)()
    alone = {place for place, stage in enumerate(plan.stages) if not stage.peer_hop}
    assert runs[0].state is State.ENDED
    assert set(runs[0].loaded) >= alone
    assert max(map(runs[0].loaded.count, alone)) == 2


def test_a_probe_is_repeated_only_after_its_pause_and_by_one_gpu_at_a_time():
    def schedule(spec, results, done, gpus):
        repeats.wait_s = 0 if done else 1
        return set() if done else {0, 2}

    def take_steps():
        for _ in range(20):
            assert len(sequencer.runs_in(State.LOADED)) <= 1
            for run in sequencer.runs_in(State.PREPARING, State.LOADED):
                run.state = run.after
            (sequencer.go if sequencer.all_ready else sequencer.advance)()
        return [len(run.loaded) for run in runs]

    plan = make_plan({"stages": "probe-launch", "profile": "upgrade"})
    runs = [ScriptedRun(index) for index in range(3)]
    repeats = SimpleNamespace(wait_s=0, schedule=schedule)
    no_loads = SimpleNamespace(is_running=False, start=lambda spec, gpus: None)
    sequencer = StageSequencer(plan, 3, runs, no_loads, repeats)
    assert take_steps() == [1, 1, 1]
    repeats.wait_s = 0
    assert take_steps() == [2, 1, 2]
