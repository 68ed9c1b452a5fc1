"""Runs the real CPU builds of GROMACS, LAMMPS and PyTorch through the stages' own code."""

import os
import subprocess

import pytest

from fleetburn.backends.device import CannotRunError
from fleetburn.backends.hardware import HardwareError
from fleetburn.model.plan import Programs
from fleetburn.stages.application import water
from fleetburn.stages.application.definition import ApplicationSpec
from fleetburn.stages.application.energies import disagreement
from fleetburn.stages.application.gromacs import GromacsStage, tolerance
from fleetburn.stages.application.gromacs_log import read_log
from fleetburn.stages.application.lammps.runner import lammps_stage
from fleetburn.stages.application.training import TrainingStage
from fleetburn.stages.base import Go, Work
from fleetburn.stages.external.context import ProgramContext
from support.burns import message_of, the_host, the_record
from support.commands import fleetburn, serious, write_yaml

pytestmark = pytest.mark.applications
STAGES = {"gms": GromacsStage, "lmc": lammps_stage, "spt": TrainingStage}
OPTION = {"gms": "gromacs", "lmc": "lammps", "spt": "pytorch"}


def programs(**changes):
    names = vars(Programs())
    return Programs(**{name: os.environ[f"TEST_{name.upper()}"] for name in names} | changes)


@pytest.fixture
def burn(tmp_path, burn_arguments):
    def run(*arguments, faults=(), gpus=2):
        flags = [f"--{name.replace('_', '-')}={path}" for name, path in vars(programs()).items()]
        done = fleetburn(*burn_arguments(*faults, gpus=gpus), *flags, *arguments)
        return done.status, the_host(tmp_path)

    return run


@pytest.fixture
def run_through(tmp_path, program_context):
    """Run a stage with its program wrapped in a script, in which `real` is the program itself."""

    def run(code, script, **changes):
        wrapper, real = tmp_path / "wrapper", getattr(programs(), OPTION[code])
        wrapper.write_text(f'#!/bin/sh\nreal() {{ "{real}" "$@"; }}\n{script}\n')
        wrapper.chmod(0o755)
        context = program_context(programs=programs(**{OPTION[code]: str(wrapper)}), **changes)
        stage = STAGES[code](ApplicationSpec(1, code, 2000), context)
        return sum(stage.run(Go(0, 0), lambda: False), Work())

    return run


def test_the_whole_profile_passes_with_checked_work_and_a_rate_in_every_stage(burn, tmp_path):
    status, host = burn("--profile", "applications")
    assert (status, serious(host)) == (0, set())
    first, second = the_record(tmp_path).gpus
    assert len(first.stages) == 13
    assert all(stage.checked and stage.rate for stage in (*first.stages, *second.stages))
    ballots = [[stage.ballots for stage in gpu.stages if stage.ballots] for gpu in (first, second)]
    assert ballots[0] == ballots[1]
    assert len(ballots[0]) == 6
    noisy = {stage.workload.name[:3] for stage in first.stages if stage.workload.noisy}
    assert noisy == {"GMS", "LMR", "LMC"}


def test_wrong_and_slow_gpus_fail_in_each_kind_of_application(burn, tmp_path):
    faults = [
        {"gpu": 0, "kind": "corrupt", "how": "bit", "stage": "GMS"},
        {"gpu": 0, "kind": "corrupt", "how": "nan", "stage": "LMC"},
        {"gpu": 0, "kind": "corrupt", "how": "bit", "stage": "SPT"},
        {"gpu": 1, "kind": "corrupt", "how": "always", "stage": "RFL"},
        {"gpu": 2, "kind": "slow", "factor": 0.85, "stage": "SPT"},
    ]
    status, host = burn("--stages", "GMS-40k,LMC,RFL,SPT", faults=faults, gpus=3)
    expected = {("wrong_result", "fail", 0), ("wrong_result", "fail", 1), ("slow", "fail", 2)}
    assert (status, serious(host)) == (1, expected)
    stages = the_record(tmp_path).gpus[0].stages
    assert [stage.workload.name for stage in stages if stage.wrong] == ["GMS-40k", "LMC", "SPT"]
    assert "differ from those of 2 of 3 identical GPUs" in message_of(host, "wrong_result")


def test_the_llm_votes_and_shows_each_planted_fault(burn):
    faults = [
        {"gpu": 0, "kind": "corrupt", "how": "always", "stage": "LLM"},
        {"gpu": 1, "kind": "slow", "factor": 0.85, "stage": "LLM"},
    ]
    status, host = burn("--stages", "LLM", "--flip-bit", "2", faults=faults, gpus=4)
    expected = {("wrong_result", "fail", 0), ("slow", "fail", 1), ("wrong_result", "fail", 2)}
    assert (status, serious(host)) == (1, expected)
    assert "differ from those of 2 of 3 identical GPUs" in message_of(host, "wrong_result")
    assert "a replay gave weights" in message_of(host, "wrong_result")
    # The CPU's timings must not reach a simulated card's record.
    figures = {(each["gpu"], each["name"]): each["median"] for each in host["probes"]}
    assert figures[1, "bare-bf16"] == pytest.approx(0.85 * figures[3, "bare-bf16"])
    assert figures[1, "share-of-bare-bf16"] == figures[3, "share-of-bare-bf16"]


def test_a_flipped_bit_is_caught(burn):
    status, host = burn("--stages", "LMC", "--flip-bit", "1")
    assert (status, serious(host)) == (1, {("wrong_result", "fail", 1)})


def test_the_operators_tpr_runs_and_a_bad_one_says_why(burn, tmp_path):
    def gmx(*arguments):
        subprocess.run([programs().gromacs, *arguments], cwd=tmp_path, check=True)

    water.make_water(7000, False, tmp_path, gmx)
    (tmp_path / "cut.tpr").write_bytes((tmp_path / water.TPR).read_bytes()[:9000])
    files = (water.TPR, "cut.tpr", "absent.tpr")
    stages = [{"kind": "GMS", "duration": 5, "tpr": str(tmp_path / name)} for name in files]
    status, host = burn("--profile", write_yaml(tmp_path / "own.yml", {"stages": stages}), gpus=1)
    assert (status, {code for code, *_ in serious(host)}) == (3, {"not_run"})
    good, cut, absent = the_record(tmp_path).gpus[0].stages
    assert (good.workload.name, good.checked, good.skipped) == ("GMS-water", 1, None)
    assert good.workload.settings.startswith("7776 atoms")
    assert "GROMACS ended with exit status" in cut.skipped
    assert "No such file" in absent.skipped


@pytest.mark.parametrize("code", STAGES)
def test_a_cpu_build_never_stands_in_for_a_real_gpu(run_through, code):
    with pytest.raises(CannotRunError, match=r"would run on the CPU|without CUDA|sees no GPU"):
        run_through(code, 'real "$@"', real=True)


@pytest.mark.parametrize(
    ("code", "script"),
    [
        (
            "gms",
            'case $1 in --version) real "$@" | sed "s/^GPU support:.*/GPU support: CUDA/";; '
            '*) real $(echo "$@" | sed "s/ gpu/ cpu/g");; esac',
        ),
        (
            "lmc",
            "case $1 in -h) real -h; echo GPU package API: CUDA;; "
            '*) sed -i "s/^replicate.*//" script; real -in script -log none;; esac',
        ),
    ],
)
def test_a_gpu_build_that_fell_back_to_the_cpu_does_not_pass(run_through, code, script):
    with pytest.raises(CannotRunError, match=r"does not show .* on the GPU"):
        run_through(code, script, real=True)


def test_lammps_has_its_gpu_for_its_help_and_none_for_its_reference(run_through):
    script = """case "$*,$CUDA_VISIBLE_DEVICES" in
        -h,GPU-*) real -h; echo GPU package API: CUDA;;
        *"-pk gpu"*,GPU-*) echo Using acceleration for colloid:; cat reference;;
        -in*,) sed -i "s/^replicate.*//" script; real "$@";;
        *) echo Cuda driver error 100; exit 1;;
    esac"""
    total = run_through("lmc", script, real=True)
    assert (total.checked, total.wrong, len(total.rates)) == (1, 0, 1)


def test_a_reference_from_one_thread_raises_no_false_alarm_in_a_large_box(tmp_path):
    def gmx(*arguments):
        subprocess.run(
            [programs().gromacs, *arguments], cwd=tmp_path, capture_output=True, check=True
        )

    def on_cpu(threads):
        gmx(
            "mdrun", "-s", water.TPR, "-nsteps", "0", "-noconfout", "-ntmpi", "1", "-ntomp", threads
        )
        return read_log(tmp_path / "md.log")

    water.make_water(300_000, True, tmp_path, gmx)
    rough, fine = on_cpu("1"), on_cpu("16")

    def fault(threads):
        allowed = tolerance(rough.atoms, threads)
        return disagreement(0, fine.first.terms, rough.first.potentials, allowed, lambda _: None)

    assert fault(1) is None
    assert "Coulomb (SR)" in fault(1000)


def in_the_timed_run(code, edit):
    """Return a script that edits the program's output, except in the CPU's reference runs."""
    if code == "gms":
        return f"real \"$@\" || exit; [ ! -e md.log ] || sed -i -E '{edit}' md.log"
    return f'if [ -e reference ]; then real "$@" | sed -E \'{edit}\'; else real "$@"; fi'


@pytest.mark.parametrize(
    ("code", "edit"),
    [
        ("gms", "d"),
        ("gms", "/^Performance/d"),
        ("gms", "s/^Performance: +[0-9.]+/Performance: inf/"),
        ("gms", "/^Writing checkpoint/,/<======/d"),
        ("gms", "s/Coul. recip./Something   /"),
        ("lmc", "d"),
        ("lmc", "s/^Loop time of [^ ]+/Loop time of nan/"),
        ("lmc", "/^ +2 /d"),
        ("lmc", "/^Loop time/,$d"),
    ],
)
def test_output_that_cannot_be_read_does_not_pass(run_through, code, edit):
    with pytest.raises(CannotRunError):
        run_through(code, in_the_timed_run(code, edit))


LAST = "/^Writing checkpoint/,/A V E R A G E S/"


@pytest.mark.parametrize(
    ("code", "edit", "words"),
    [
        ("gms", LAST + r"{/LJ \(SR/{n;s/^ +[0-9.e+]+/ 1.4e+04/}}", "LJ (SR) is 14000"),
        ("gms", LAST + r"{/LJ \(SR/{n;s/^ +[0-9.e+]+/ -nan/}}", "not finite"),
        ("gms", LAST + r"{/Conserved En/{n;s/e\+04/e+05/2}}", "its conserved energy moved"),
        ("lmc", r"s/^( +2 +)1\.4/\11.5/", "at step 2, KinEng is 1.5"),
    ],
)
def test_wrong_energies_at_the_end_of_a_run_are_found(run_through, code, edit, words):
    total = run_through(code, in_the_timed_run(code, edit))
    assert (total.checked, total.wrong, total.rates) == (1, 1, ())
    assert words in total.mismatches[0].detail


@pytest.mark.parametrize(
    ("code", "script", "kind"),
    [
        (
            "gms",
            'case "$*" in *maxh*) echo starting mdrun; echo step 0; sleep 99;; *) real "$@";; esac',
            "hang",
        ),
        (
            "gms",
            'case "$*" in *maxh*) echo starting mdrun; kill -SEGV $$;; *) real "$@";; esac',
            "crash",
        ),
        ("spt", 'real "$@" </dev/null; sleep 99', "hang"),
        ("spt", 'real "$@" </dev/null; exit 1', "crash"),
    ],
)
def test_a_program_that_hangs_or_dies_at_work_blames_the_gpu(run_through, code, script, kind):
    # On a busy machine, a program can take over a second to die, which would count as a hang.
    with pytest.raises(HardwareError) as raised:
        run_through(code, script, hang_timeout_s=1 if kind == "hang" else 30)
    assert raised.value.problem.kind == kind


def test_no_gpu_is_blamed_for_a_slow_import(run_through, monkeypatch):
    monkeypatch.setattr(ProgramContext, "start_timeout_s", 1)
    with pytest.raises(CannotRunError, match="while it was being imported"):
        run_through("spt", "sleep 99")


def test_a_continued_input_runs_and_an_unstable_one_blames_no_gpu(program_context, tmp_path):
    def gmx(*arguments):
        command = [programs().gromacs, *arguments]
        subprocess.run(command, cwd=tmp_path, capture_output=True, check=True)

    def run(name, old, new):
        (tmp_path / f"{name}.mdp").write_text(
            (tmp_path / "water.mdp").read_text().replace(old, new)
        )
        gmx("grompp", "-f", name, "-c", "water.gro", "-p", "water.top", "-o", name, "-maxwarn", "9")
        spec = ApplicationSpec(1, "gms", None, str(tmp_path / f"{name}.tpr"))
        return sum(
            GromacsStage(spec, program_context(programs=programs())).run(Go(0, 0), lambda: False),
            Work(),
        )

    water.make_water(0, False, tmp_path, gmx)
    continued = run("continued", "nstenergy", "init-step = 1000000\nnstenergy")
    assert (continued.wrong, len(continued.rates)) == (0, 1)
    with pytest.raises(CannotRunError):
        run("unstable", "dt = 0.001", "dt = 0.014")


@pytest.mark.parametrize(("loss", "words"), [("null", "not finite"), ("1000", "did not learn")])
def test_a_training_must_stay_finite_and_learn(run_through, loss, words):
    edit = f's/"last_loss": [^,]+/"last_loss": {loss}/'
    total = run_through("spt", f"real \"$@\" | sed -u -E '{edit}'")
    assert (total.checked, total.wrong, total.ballots) == (2, 2, ())
    assert words in total.mismatches[0].detail


def test_a_training_can_be_measured_again_and_votes_once(program_context):
    stage = TrainingStage(ApplicationSpec(1, "spt"), program_context(programs=programs()))
    runs = [sum(stage.run(Go(0.01, 0), lambda: False), Work()) for _ in range(2)]
    assert [(bool(run.amount), run.wrong, len(run.ballots)) for run in runs] == [
        (True, 0, 1),
        (True, 0, 0),
    ]
