"""Runs the scripts for Kokkos with a CPU build of LAMMPS that prints what a GPU build would.

If TEST_LAMMPS_KOKKOS names a build with Kokkos's Serial back end, that runs the real /kk styles.
"""

import os
from dataclasses import replace

import pytest

from fleetburn.backends.device import CannotRunError
from fleetburn.backends.hardware import HardwareError
from fleetburn.model.plan import Programs
from fleetburn.stages.application.definition import ApplicationSpec
from fleetburn.stages.application.lammps import runner
from fleetburn.stages.application.lammps.copies import END, SYSTEMS
from fleetburn.stages.application.lammps.program import Lammps
from fleetburn.stages.application.lammps.runner import lammps_stage
from fleetburn.stages.base import Go, Work

SERIAL = os.environ.get("TEST_LAMMPS_KOKKOS")
HELP = "KOKKOS package API: CUDA Serial\nKOKKOS package precision: double\n"
# The last options choose the code that a GPU runs by default.
REAL_STYLES = 'real $(echo "$@" | sed "s/ g 1//") comm device sort device atom/map device'
RENAMED_STYLES = (
    "real -in copies -log none -nonbuf | "
    r"sed -u -E 's/attributes: .*/&, kokkos_device/; /= none/!s/style += [^ ,]+/&\/kk/'"
)


@pytest.fixture
def stage(tmp_path, program_context, monkeypatch):
    """Make a stage of two copies. `before` runs before the GPU's part, and `edit` on its output."""

    def make(code="lmc", steps=20, before=":", edit="", **changes):
        system = replace(SYSTEMS[code], copies=(2, 1, 1), steps=steps)
        monkeypatch.setitem(SYSTEMS, code, system)
        wrapper = tmp_path / "lmp"
        wrapper.write_text(f"""#!/bin/sh
            real() {{ "{SERIAL or os.environ["TEST_LAMMPS"]}" "$@"; }}
            on_gpu() {{ echo will use up to 1 GPU; {REAL_STYLES if SERIAL else RENAMED_STYLES}; }}
            case "$*,$CUDA_VISIBLE_DEVICES" in
                -h,GPU-*) echo "{HELP}"; real -h;;
                *"-k on g 1 -sf kk"*,GPU-*) {before}; on_gpu "$@" | sed -u -E '{edit}';;
                *,) real "$@";;
            esac""")
        wrapper.chmod(0o755)
        programs = Programs(lammps=str(wrapper), lammps_inputs=os.environ["TEST_LAMMPS_INPUTS"])
        context = program_context(programs=programs, real=True, **changes)
        return lammps_stage(ApplicationSpec(1, code), context)

    return make


def run(stage, trajectories=1):
    works = stage.run(Go(600, 0), lambda: stage.checked >= trajectories)
    return sum(works, Work())


@pytest.mark.parametrize(
    ("version", "about", "usable"),
    [
        ("29 Aug 2024 - Update 1", HELP, True),
        ("2 Aug 2023", HELP, False),
        ("4 Feb 2025", HELP.replace("CUDA", "OpenMP"), False),
        ("11 Feb 2026", HELP.replace("double", "mixed"), False),
        ("4 Feb 2025", "GPU package API: CUDA\nGPU package precision: double\n", False),
    ],
)
def test_kokkos_is_used_only_if_recent_for_cuda_and_in_double_precision(version, about, usable):
    assert Lammps("lmp", version, about).has_usable_kokkos == usable


def test_a_build_with_both_keeps_the_gpu_package_that_its_baselines_ran(
    program_context, monkeypatch
):
    both = Lammps("lmp", "4 Feb 2025", f"{HELP}GPU package API: CUDA\n")
    monkeypatch.setattr(Lammps, "find", lambda context: both)
    monkeypatch.setattr(runner, "GpuPackageStage", lambda *_: "the GPU package")
    assert both.has_usable_kokkos
    assert lammps_stage(ApplicationSpec(1, "lmr"), program_context(real=True)) == "the GPU package"


@pytest.mark.applications
@pytest.mark.parametrize(
    ("code", "steps", "atoms"), [("lmc", SYSTEMS["lmc"].steps, 1800), ("lmr", 2, 64000)]
)
def test_copies_follow_the_cpus_trajectory_each_time(stage, code, steps, atoms):
    made = stage(code, steps)
    total = run(made, trajectories=2)
    assert (total.checked, total.wrong, len(total.rates)) == (2, 0, 1)
    assert made.workload.settings.startswith(f"{steps} steps, {atoms} atoms")
    assert ", Kokkos" in made.workload.settings


@pytest.mark.applications
def test_however_short_the_stage_is_it_times_a_trajectory_after_the_first(stage):
    total = sum(stage(before="sleep 0.5").run(Go(0, 0), lambda: False), Work())
    assert (total.checked, total.wrong, len(total.rates)) == (2, 0, 1)
    assert total.seconds < 0.5  # the start is not load


@pytest.mark.applications
def test_a_stage_that_is_stopped_before_it_has_a_rate_has_not_run(stage):
    with pytest.raises(CannotRunError, match="stopped before its first result"):
        run(stage(), trajectories=1)


@pytest.mark.applications
def test_one_wrong_velocity_in_one_copy_is_found(stage):
    total = run(stage(before="sed -i '/^run /i set atom 1000 vx 0.5' copies"))
    assert (total.checked, total.wrong, total.rates) == (1, 1, ())


@pytest.mark.applications
def test_a_planted_fault_is_found(stage):
    def flip(words):
        words[0] ^= 1

    assert run(stage(inject_fault=flip)).wrong == 1


@pytest.mark.applications
@pytest.mark.parametrize(
    ("edit", "words"),
    [
        ("/will use up to/d", "does not show its pair forces on the GPU"),
        ("s/kokkos_device/kokkos_host/", "does not show its pair forces on the GPU"),
        ("/style +=/d", "does not show its styles on the GPU"),
        ("s,npt/kk,npt,", "on the CPU: npt"),
        ("/^Loop time/i WARNING: switching to classic host sorting", "on the CPU: WARNING"),
        ("s/^Loop time of [^ ]+/Loop time of 0/", "loop time '0' is not a number"),
        ("s/^Loop time of [^ ]+/Loop time of -1/", "loop time '-1' is not a number"),
        ("s/^Loop time of [^ ]+/Loop time of 1e-30/", "rate .* is not a number"),
        ("/^ +20 /d", "no table of energies"),
    ],
)
def test_work_on_the_cpu_or_unreadable_output_does_not_pass(stage, edit, words):
    with pytest.raises(CannotRunError, match=words):
        run(stage(edit=edit))


@pytest.mark.applications
@pytest.mark.parametrize(
    ("edit", "error"),
    [
        ("/^Setting up/Q", CannotRunError),
        (f"/^{END}/q", HardwareError),
        ("/^Loop time/{s/.*/Cuda memory space failed to allocate 1 GiB/;q}", CannotRunError),
    ],
)
def test_an_early_end_blames_the_gpu_only_if_it_was_at_work_and_had_memory(stage, edit, error):
    with pytest.raises(error):
        run(stage(edit=edit), trajectories=2)
