"""Checks how the controller follows and rejoins burns that have application stages."""

import time
from dataclasses import replace

import pytest
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.jobs.answers import (
    HostAnswer,
    HostJob,
)
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.jobs.existing import same_plan
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.jobs.polling import Poll
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.jobs.state import JobState
from ansible_collections.fleetburn.gpu.python.fleetburn.fleet.settings import read_settings
from ansible_collections.fleetburn.gpu.python.fleetburn.model.progress import Progress
from ansible_collections.fleetburn.gpu.python.fleetburn.store import codec
from ansible_collections.fleetburn.gpu.python.fleetburn.store.run_folder import RunFolder


def settings(**variables):
    return read_settings({f"burnin_{k}": v for k, v in variables.items()}, lambda value: value)


def test_a_burn_with_installed_programs_is_the_same_plan_unless_another_is_named():
    asked = settings(stages="GMS").plan
    had = replace(asked, programs=replace(asked.programs, gromacs="/state/gmx"))
    assert same_plan(had, asked)
    assert not same_plan(had, settings(stages="GMS", runtime_gromacs=" /opt/gmx\r\n").plan)


PROGRAM = {"kind": "program", "name": "x", "command": "x", "rate": "(.+)", "unit": "u"}


@pytest.fixture
def burn(tmp_path, monkeypatch):
    """Polls a host that stands at the end of a stage of 10 s, and returns its status each time."""

    def follow(stage, answers, minutes):
        given, start = settings(profile={"stages": [stage | {"duration": 10}]}), time.time()
        state, statuses = JobState("a", "run", "id", given, "here", status="burning"), []
        (tmp_path / "records").mkdir(exist_ok=True)
        for minute in range(minutes):
            monkeypatch.setattr("time.time", lambda now=start + 60 * minute: now)
            progress = codec.dumps(Progress(time.time(), "burning", 10, 10, 0, ()))
            job = HostJob("id", True, False, False, "", progress, "", "", "")
            result = {"answer": codec.dumps(HostAnswer("/state", "boot", 1e6, "580.1", job))}
            if minute and not answers:
                result = {"failed": True, "problem": "unreachable", "msg": "no route"}
            state = Poll(state, RunFolder(tmp_path)).take(result) if state.live else state
            statuses.append(state.status)
        return statuses

    return follow


def test_a_host_that_answers_is_followed_however_long_its_application_takes(burn):
    assert set(burn({"kind": "GST"}, answers=True, minutes=45)) == {"burning"}


def test_a_silent_host_has_the_time_that_its_applications_may_still_take(burn):
    stages = ({"kind": "gemm"}, {"kind": "GST"}, PROGRAM | {"timeout": "20m"})
    assert [burn(stage, False, 30).index("ended") for stage in stages] == [3, 4, 22]
