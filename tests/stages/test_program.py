"""Tests the stage `program`, and through it the code that it shares with the applications."""

import os
import signal
import subprocess
import sys

import pytest

from fleetburn.agent.telemetry.health_log import HealthLog
from fleetburn.agent.telemetry.stage_meter import StageMeter
from fleetburn.backends.device import CannotRunError
from fleetburn.backends.hardware import HardwareError
from fleetburn.errors import UsageError
from fleetburn.model.record import Health, Workload
from fleetburn.plan.options import make_plan
from fleetburn.stages.base import Go, Work
from fleetburn.stages.program.runner import OperatorProgramStage
from fleetburn.system.cpus import CpuShare
from support.burns import message_of, the_host, the_record
from support.commands import (
    alive,
    finish,
    fleetburn,
    serious,
    start_fleetburn,
    wait_for,
    write_yaml,
)

TWICE = '[ -e "$SEEN$FLEETBURN_GPU" ] && { %s; }; touch "$SEEN$FLEETBURN_GPU"; echo speed: 5'


def program(script, **more):
    entry = {"kind": "program", "name": "own", "duration": "20s", "rate": r"speed: (\S+)"}
    return {**entry, "unit": "jobs/s", "command": ["sh", "-c", script], **more}


@pytest.fixture
def burn(tmp_path, burn_arguments):
    def run(*stages, faults=(), **simulation):
        profile = write_yaml(tmp_path / "profile.yml", {"stages": list(stages)})
        (tmp_path / "tmp").mkdir(exist_ok=True)
        arguments = [*burn_arguments(*faults, **simulation), "--profile", profile]
        done = fleetburn(*arguments, env={"TMPDIR": str(tmp_path / "tmp")})
        assert not list((tmp_path / "tmp").iterdir())
        return done.status, the_host(tmp_path)

    return run


def test_a_programs_last_rate_is_read_among_other_stages_and_a_slow_gpu_fails(burn):
    script = r'printf "speed: 1\r\033[1mspeed: %s\033[0m\r\n\377" $((100 - FLEETBURN_GPU / 2 * 15))'
    gemm = {"kind": "gemm", "duration": "10s"}
    status, host = burn(gemm, program(script), gemm, gpus=3)
    rates = {r["gpu"]: (r["mean"], r["unit"]) for r in host["rates"] if r["stage"] == "program-own"}
    assert rates == {0: (100, "jobs/s"), 1: (100, "jobs/s"), 2: (85, "jobs/s")}
    assert (status, serious(host)) == (1, {("slow", "fail", 2)})


def test_doubtful_output_does_not_pass_and_the_other_stages_still_run(burn, tmp_path):
    cases = {
        "silent": (program("true"), "no line that matches `rate`"),
        "nan": (program("echo speed: nan"), "'nan' is not a number"),
        "zero": (program("echo speed: 0"), "'0' is not a number"),
        "comma": (program("echo speed: 1,234"), "'1,234' is not a number"),
        "status": (program("echo speed: 5; echo Error: bad flag; exit 2"), "2: Error: bad flag"),
        "cpu": (program("echo speed: 5", expect="using CUDA"), "no line that matches `expect`"),
        "endless": (program("sleep 100", timeout="1s"), "within its timeout of 1 s"),
        "sigill": (program("echo Illegal instruction; exit 132"), "132: Illegal instruction"),
        "missing": (program("", command="no-such-program -x"), "not on this host's PATH"),
    }
    stages = [{**entry, "name": name, "duration": 1} for name, (entry, _) in cases.items()]
    status, host = burn(*stages, program("echo speed: 5"), gpus=1)
    assert (status, {code for code, *_ in serious(host)}) == (3, {"not_run"})
    reasons = {s.workload.name: s.skipped for s in the_record(tmp_path).gpus[0].stages}
    assert reasons.pop("program-own") is None
    for name, (_, words) in cases.items():
        assert words in reasons[f"program-{name}"]


@pytest.mark.parametrize(
    ("script", "code", "words"),
    [
        ("echo residual FAILED; echo speed: 5", "wrong_result", "sh printed: residual FAILED"),
        ("echo CUDA error: an illegal memory access; exit 1", "crash", "illegal memory access"),
        ("echo cudaError: misaligned address; seq 99; echo speed: 5", "crash", "misaligned"),
        ("printf %099999d 0; echo FAILED; echo speed: 5", "wrong_result", "sh printed: 000"),
    ],
)
def test_a_fault_of_one_gpu_fails_that_gpu(burn, script, code, words):
    script = f"if [ $FLEETBURN_GPU = 1 ]; then {script}; else echo speed: 5; fi"
    status, host = burn(program(script, fail_on="FAILED"))
    assert (status, serious(host)) == (1, {(code, "fail", 1)})
    assert words in message_of(host, code)


@pytest.mark.parametrize(
    ("then", "blamed"),
    [
        ("exit 1", "crash"),
        ("sleep 100", "hang"),
        ("echo out of memory; exit 1", None),
        ("kill -9 $$", None),
        ("kill $$", None),
        ("exit 143", None),
    ],
)
def test_a_gpu_is_blamed_for_a_run_that_fails_after_one_that_worked(
    program_context, tmp_path, monkeypatch, then, blamed
):

    monkeypatch.setenv("SEEN", str(tmp_path / "seen"))
    (spec,) = make_plan({"profile": {"stages": [program(TWICE % then, timeout=2)]}}).stages
    with pytest.raises(HardwareError if blamed else CannotRunError) as raised:
        list(OperatorProgramStage(spec, program_context()).run(Go(60, 0), lambda: False))
    assert not blamed or raised.value.problem.kind == blamed


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_nothing_that_a_program_started_outlives_the_burn(tmp_path, burn_arguments, how):
    pids = tmp_path / "pids"
    launchers = ("", "timeout 1000", "setsid")  # in its group, in another, in another session
    script = "".join(f"{each} sleep 1000 & echo $! >> {pids}.new; " for each in launchers)
    script += f"echo $$ >> {pids}.new; mv {pids}.new {pids}; wait"
    profile = write_yaml(tmp_path / "profile.yml", {"stages": [program(script)]})
    arguments = [*burn_arguments(gpus=1), "--profile", profile]
    process = start_fleetburn(*arguments, env={"TMPDIR": str(tmp_path)})
    wait_for(pids.exists)
    process.send_signal(how)
    assert finish(process).status == (3 if how == signal.SIGINT else -9)
    wait_for(lambda: not any(alive(int(pid)) for pid in pids.read_text().split()))


def test_a_program_can_end_its_own_children_and_meet_its_timeout(burn):
    script = "sleep 100 & kill $!; wait; echo uncorrectable ECC: 0; echo speed: $FLEETBURN_SECONDS"
    status, host = burn(program(script, timeout=20), gpus=1)
    assert (status, host["rates"][0]["mean"] <= 10) == (0, True)


def test_links_are_judged_in_a_run_of_programs_alone(burn):
    fault = {"gpu": 1, "kind": "reading", "name": "pcie_generation", "after": 1}
    status, host = burn(program("echo speed: 5", duration=60), faults=[fault])
    assert (status, serious(host)) == (1, {("pcie_link", "fail", 1)})


def test_a_series_of_slow_runs_shows_in_the_worst_sustained_rate():
    meter = StageMeter(Workload("GMS", "", "ns/day", "", 0, 0, 0), application=True)
    meter.begin(3600)
    for minute in range(60):
        meter.add_work(Work(60, rates=(50 if 20 <= minute < 27 else 100,)), 60 * minute)
    assert meter.result().worst_sustained_rate == 50


def test_a_bit_is_flipped_in_the_first_stage_whose_results_fleetburn_checks(
    tmp_path, burn_arguments
):
    def flipped(*stages):
        profile = write_yaml(tmp_path / "profile.yml", {"stages": list(stages)})
        return fleetburn(*burn_arguments(gpus=1), "--profile", profile, "--flip-bit", "0").status

    own = program("echo speed: 5")
    assert (flipped(own), flipped(own, {"kind": "gemm", "duration": 5})) == (2, 1)


@pytest.mark.parametrize(
    "entries",
    [
        [program("true"), program("false")],
        [{"kind": "GMS", "tpr": f"/{folder}/topol.tpr"} for folder in "ab"],
        [{"kind": "GST", "graph": name} for name in ("/g.mtx", "/G.mtx.gz")],
    ],
)
def test_different_stages_may_not_share_a_name(entries):
    first, second = ({"duration": 9, **entry} for entry in entries)
    assert len(names(profile={"stages": [first, {**first, "duration": 5}]})) == 2
    with pytest.raises(UsageError, match="are both called"):
        names(profile={"stages": [first, second]})


def test_a_record_cannot_choose_a_program_to_run(burn, tmp_path):
    burn(program("echo speed: 5"), gpus=1)
    (record,) = (tmp_path / "run/records").glob("*.json")
    done = fleetburn("burn", "--repeat", record, "--output", tmp_path / "again")
    assert (done.status, "a command that the record names" in done.err) == (2, True)


def test_the_wait_for_a_cpu_is_measured_in_a_programs_children_too(program_context):

    def waited(script):
        (spec,) = make_plan({"profile": {"stages": [program(f"{script}; echo speed: 1")]}}).stages
        stage = OperatorProgramStage(
            spec, program_context(cpus=CpuShare((min(os.sched_getaffinity(0)),)))
        )
        total = sum(stage.run(Go(0, 0), lambda: False), Work())
        return total.cpu_wait_s / total.seconds

    spin = "timeout 1.5 sh -c 'while :; do :; done'"
    assert waited(f"{spin} & {spin}; wait") > 0.4
    assert waited("sleep 1") < 0.3


def test_a_workers_programs_do_not_count_as_other_processes():
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as child:
        log, own = HealthLog(), (f"python (PID {os.getpid()})", f"gmx (PID {child.pid})")
        log.note_processes(Health(processes=own), {os.getpid()})
        log.note_processes(Health(processes=(*own, "init (PID 1)")), {os.getpid()})
        child.communicate(b"\n")
    assert (log.visits, log.visitors) == (1, ("init (PID 1)",))


def names(**options):
    return [stage.stage_name(90) for stage in make_plan(options).stages]


def test_applications_are_listed_and_chosen_by_their_codes():
    codes = ["GMS", "LMR", "LMC", "GRU", "GST", "DCG", "NST", "RFL", "SPT", "LGT", "LLM"]
    listed = [line.split()[0] for line in fleetburn("list", "--stages").out.splitlines() if line]
    assert {*codes, "program", "applications"} <= {*listed}
    assert {name.partition("-")[0] for name in names(profile="applications")} == {*codes}
    for code in codes[1:]:
        assert names(stages=code.lower()) == [code]
    assert names(stages="Applications") == names(profile="applications")
    with pytest.raises(UsageError, match=r"applications has no stage gms-3m; it has .*GMS-1M"):
        names(stages="GMS-3M")
    assert names(stages="gms") == ["GMS-40k", "GMS-300k", "GMS-1M"]
    assert names(stages="Gms-1m, DCG") == ["GMS-1M", "DCG"]
    entries = [{"kind": "gms", "atoms": ["5 K", 1.5e6]}, {"kind": "GST", "graph": "~/a b.mtx"}]
    profile = {"stages": [{**entry, "duration": 9} for entry in entries]}
    assert names(profile=profile) == ["GMS-5k", "GMS-1500k", "GST-a-b"]


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (program("", rate="speed: .*"), "one group"),
        (program("", rate="speed: (.*"), "a regular expression"),
        (program("", fail_on="FAILED|"), "needs some text"),
        (program("", command="a.out | tee log"), "no shell runs it"),
        (program("", command="a.out 'x"), "no closing quotation"),
        (program("", command="./a.out"), "a whole path"),
        (program("", command=["a", 1.10]), "quote it"),
        (program("", command=[]), "name the program"),
        (program("", name="a b"), "a name of up to"),
        (program("", rates="x"), "did you mean rate"),
        ({"kind": "GMS", "atoms": "40,000"}, "without separators"),
        ({"kind": "GMS", "atoms": "1G"}, "to 20000000"),
        ({"kind": "GMS", "atoms": 5000, "tpr": "/a.tpr"}, "not both"),
        ({"kind": "GMS", "tpr": "a.tpr"}, "a whole path"),
        ({"kind": "DCG", "atoms": 5000}, "a known key"),
    ],
)
def test_a_bad_entry_is_refused_with_its_cause(entry, words):
    with pytest.raises(UsageError, match=words):
        make_plan({"profile": {"stages": [{"duration": 9, **entry}]}})
