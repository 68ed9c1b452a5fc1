"""The role prepares a host that has a driver. Run only on request, since it compiles LAMMPS."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.runtime_role import NO_BYTECODE, registered, runtime_play, stand_in_driver
from support.site import Site

pytestmark = pytest.mark.applications

GPU_STYLES = {"colloid/gpu", "lj/charmm/coul/long/gpu", "pppm/gpu", "npt/gpu"}
KOKKOS_STYLES = {"table/kk", "lj/charmm/coul/long/kk", "pppm/kk", "npt/kk", "shake/kk"}


@pytest.mark.parametrize(
    ("architecture", "wanted_styles"),
    [(None, GPU_STYLES), ("HOPPER90", KOKKOS_STYLES)],
    ids=["gpu_package", "kokkos"],
)
def test_the_builds_for_gpus_start_and_lammps_computes_as_the_packaged_one(
    tmp_path, architecture, wanted_styles
):
    site, driver = Site(tmp_path), stand_in_driver(tmp_path)
    site.hosts(
        {"real": {}},
        host_environment=driver | NO_BYTECODE,
        burnin_simulate=None,
        burnin_stages="GMS,LMR",
        burnin_runtime_python=None,
        burnin_runtime_applications=True,
        burnin_runtime_lammps_source=os.environ.get("TEST_LAMMPS_SOURCE") or None,
        burnin_runtime_kokkos_arch=architecture,
        burnin_runtime_kokkos_source=os.environ.get("TEST_KOKKOS_SOURCE"),
    )
    done = site.play(playbook=site.own_playbook(runtime_play()), timeout=7200)
    programs = registered(done.out)["real"]["programs"]

    def output(*command, text="", folder=tmp_path, env=None):
        options = {"input": text, "cwd": folder, "env": env, "text": True}
        return subprocess.check_output(command, **options)

    assert re.search(r"GPU support: +CUDA", output(programs["gromacs"], "--version"))
    built = Path(programs["lammps"])
    assert {path.name for path in built.parents[1].iterdir()} == {"bin", "lib"}
    styles = output(built, "-log", "none", text="info styles\n", env=driver)
    assert set(styles.split()) >= wanted_styles

    def energy(lmp, script):
        path = Path(programs["lammps_inputs"], script)
        text = re.sub(r"(?m)^run\s.*", 'run 10\nprint "energy $(etotal)"', path.read_text())
        command = [lmp, "-log", "none", "-nocite", "-sf", "omp", "-pk", "omp", "2"]
        printed = output(*command, text=text, folder=path.parent, env=driver)
        return float(re.search(r"(?m)^energy (\S+)", printed)[1])

    for script in ("bench/in.rhodo.scaled", "examples/colloid/in.colloid"):
        assert energy(built, script) == pytest.approx(energy(os.environ["TEST_LAMMPS"], script))
    shutil.rmtree(site.state)
