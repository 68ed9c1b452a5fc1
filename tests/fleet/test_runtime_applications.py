"""Checks what the role burnin_runtime installs or looks for, for the application stages."""

import pytest

from fleetburn.errors import UsageError
from fleetburn.fleet.runtime.applications import (
    WantedApplications,
    kokkos_warning,
    prerequisites,
    wanted_for,
)
from fleetburn.fleet.settings import read_settings


def settings(**variables):
    return read_settings({f"burnin_{k}": v for k, v in variables.items()}, lambda value: value)


def wanted(**variables):
    given = settings(**{"runtime_applications": " Yes", **variables})
    return wanted_for(given.plan, given.runtime)


def test_only_what_is_asked_for_needed_and_not_named_is_installed():
    assert wanted(profile="applications", runtime_applications=None) == WantedApplications()
    assert wanted(profile="acceptance") == WantedApplications()
    assert wanted(stages="gst") == WantedApplications(scipy=True)
    assert wanted(stages="GMS,NST", runtime_gromacs="gmx_mpi") == WantedApplications(pytorch=True)
    assert wanted(stages="LGT", runtime_pytorch="~/torch/bin/python") == WantedApplications()
    assert set(wanted(stages="LMR", runtime_lammps="/opt/lmp").programs) == {"lammps_inputs"}
    assert set(wanted(stages="LMC", runtime_lammps_inputs="/src").programs) == {"lammps"}


def required(**variables):
    given = settings(**variables)
    return [(each.title, each.path) for each in prerequisites(given.plan, given.runtime)]


def test_a_check_looks_for_whatever_is_needed_and_not_installed():
    assert required(profile="acceptance", runtime_gromacs="/opt/gmx") == []
    assert required(profile="applications", runtime_applications=True) == []
    assert required(profile="applications") == [
        ("GROMACS", "gmx"),
        ("LAMMPS", "lmp"),
        ("LAMMPS's source", None),
        ("PyTorch", None),
        ("SciPy", None),
    ]
    assert required(stages="NST", runtime_python="/py") == [("PyTorch", "/py")]
    named = {"runtime_python": "/py", "runtime_pytorch": "/torch", "runtime_lammps_inputs": "/src"}
    assert required(stages="LMC,GRU,DCG", runtime_applications=True, **named) == [
        ("LAMMPS's source", "/src/examples/colloid/in.colloid"),
        ("PyTorch", "/torch"),
        ("SciPy", "/py"),
    ]


def test_only_simulated_hosts_get_the_builds_for_cpus():
    real, simulated = (wanted(stages="GMS,LMC", simulate=host) for host in (None, {"gpus": 1}))
    assert "nompi_cuda" in real.programs["gromacs"]
    assert "cuda-nvcc" in real.programs["lammps"]
    assert "cuda" not in "".join(simulated.programs.values())


def test_only_a_build_with_kokkos_gets_cufft():
    assert "cufft" not in wanted(stages="LMR").programs["lammps"]
    for architecture in ("HOPPER90", " Ampere80"):
        packages = wanted(stages="LMR", runtime_kokkos_arch=architecture).programs["lammps"]
        assert "cuda-nvcc" in packages
        assert "libcufft-dev" in packages


@pytest.mark.parametrize(
    ("changes", "warns"),
    [
        ({}, False),
        ({"stages": "gemm", "runtime_applications": False}, False),
        ({"runtime_kokkos_arch": None}, False),
        ({"runtime_applications": False}, True),
        ({"runtime_lammps": "/opt/lmp"}, True),
        ({"runtime_kokkos_arch": None, "runtime_kokkos_source": "/kokkos.tgz"}, True),
    ],
)
def test_asking_for_kokkos_in_vain_gives_a_warning(changes, warns):
    asked = {"stages": "LMR", "runtime_applications": True, "runtime_kokkos_arch": "hopper90"}
    given = settings(**asked | changes)
    assert bool(kokkos_warning(given.plan, given.runtime)) == warns


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("runtime_gromacs", "bin/gmx", "full path on the host"),
        ("runtime_lammps", "$HOME/lmp", "full path on the host"),
        ("runtime_lammps_inputs", "lammps", "full path on the host"),
        ("runtime_pytorch", True, "not a path"),
        ("runtime_conda_mirror", "mirror.example.org/conda-forge", "begin it with https://"),
        ("runtime_applications", "gromacs", "gromacs"),
        ("runtime_kokkos_arch", "ampere", "AMPERE80, AMPERE86.*compute capability"),
        ("runtime_kokkos_arch", True, "HOPPER90"),
        ("gromacs", "/opt/gmx", "did you mean burnin_runtime_gromacs"),
    ],
)
def test_a_wrong_variable_is_named(name, value, words):
    with pytest.raises(UsageError, match=f"burnin_{name}.*{words}"):
        settings(**{name: value})


@pytest.mark.parametrize(
    "name", ["runtime_conda_mirror", "runtime_lammps_source", "runtime_kokkos_source"]
)
@pytest.mark.parametrize(
    "value",
    [
        "me:hush@mirror/conda",
        "ftp://hush@mirror",
        "mirror/t/hush/conda",
        "store/a.tgz?sig=hush",
        ["https://me:hush@mirror"],
        {"url": "https://me:hush@m"},
        *(f"https://me:hush{mark}more@mirror/conda" for mark in "/?# "),
    ],
    ids=str,
)
def test_an_unusable_source_is_refused_without_its_secret(name, value):
    with pytest.raises(UsageError, match=f"^burnin_{name}: its value") as refusal:
        settings(**{name: value})
    assert "hush" not in str(refusal.value)


@pytest.mark.parametrize(
    "url",
    [
        "https://me:a%2Fb@mirror:8443/conda",
        "https://me@site:a@b@mirror/conda",
        "https://mirror:8443/lammps@4Feb2025.tgz",
        "https://[::1]:8443/lammps@4Feb2025.tgz",
    ],
)
def test_a_url_may_have_a_login_a_port_and_an_at_sign(url):
    assert settings(runtime_lammps_source=url).runtime.lammps_source == url
