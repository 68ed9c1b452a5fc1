"""The role burnin_runtime builds real virtual environments."""

import shutil
import stat
import subprocess

import pytest

from support.commands import ROOT, finish, start
from support.site import WHOLE_PROFILE, Site

pytestmark = pytest.mark.download

# pip would compile thousands of modules that are never imported.
NO_BYTECODE = {"PIP_COMPILE": "false"}

# All that the role asks of a driver.
DRIVER = (
    "int cuInit(int flags) { return 0; } int cuDriverGetVersion(int* v) { *v = 12040; return 0; }"
)

# For every GPU generation from Pascal to Blackwell, and for one that NVRTC does not know.
COMPILE = """
import sys

sys.path.insert(0, sys.argv[1])
from fleetburn.gpu import compiler

print("NVRTC", compiler.nvrtc.getVersion()[0])
for name in sys.argv[2:]:
    for capability in (61, 70, 75, 80, 86, 89, 90, 100, 120, 990):
        code = compiler.compile_kernel(name, capability)
        assert name.encode() in code
        assert code.startswith(b"\\x7fELF") == (capability != 990)
    print("compiled", name)
"""


LOAD = """
import sys

sys.path.insert(0, sys.argv[1])
from fleetburn.gpu import compute, cublaslt, cuda, device, far_end, gemm, machine, patterns

print(cublaslt.library_version())
"""


def runtime_play(site, **environment):
    roles = ["fleetburn.gpu.burnin_runtime"]
    return site.own_playbook(
        {"hosts": "all", "gather_facts": False, "environment": environment, "roles": roles}
    )


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler, for a stand-in libcuda")
def test_the_cuda_12_runtime_builds_once_and_compiles_every_kernel(tmp_path, sshd):
    site = Site(tmp_path, sshd.variables())
    site.hosts({"a": {}, "b": {}}, burnin_simulate=None, burnin_runtime_python=None)
    subprocess.run(
        ["cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1"],
        input=DRIVER,
        text=True,
        check=True,
    )
    driver = {"LD_LIBRARY_PATH": str(tmp_path)}
    playbook = runtime_play(site, **driver, **NO_BYTECODE)
    try:
        too_old = site.play("-e", "burnin_runtime_cuda=13", playbook=playbook)
        assert "CUDA 13 needs driver 580" in too_old.out
        assert not site.state.exists()

        first = site.play(playbook=playbook)
        assert (first.status, "changed=1" in first.out) == (0, True)
        second = site.play(playbook=playbook)
        assert (second.status, second.out.count("changed=0")) == (0, 2)
        assert stat.S_IMODE(site.state.stat().st_mode) == 0o700

        (python,) = site.state.glob("runtime/venv-*/bin/python")
        (library,) = site.state.glob("runtime/fleetburn-*.zip")
        kernels = [path.stem for path in ROOT.glob("python/**/*.cu")]
        compiled = finish(start([python, "-I", "-c", COMPILE, library, *kernels]))
        assert compiled.out.startswith("NVRTC 12")
        assert compiled.out.count("compiled") == len(kernels) > 0
        loaded = finish(start([python, "-I", "-c", LOAD, library], env=driver))
        assert loaded.out.startswith("cuBLASLt 12.")
    finally:
        shutil.rmtree(site.state, ignore_errors=True)  # over a gigabyte


def test_a_python_without_ensurepip_gets_a_runtime_and_burns(tmp_path):
    site = Site(tmp_path)
    site.hosts({"a": {}}, **WHOLE_PROFILE, burnin_runtime_python=None)
    (tmp_path / "ensurepip.py").write_text("raise ImportError('as on Ubuntu without python3-venv')")
    site.env |= {"PYTHONPATH": str(tmp_path), **NO_BYTECODE}
    assert site.play().status == 0
    assert site.verdicts() == {"a": "pass"}
    assert not list(site.state.glob("runtime/venv-*/bin/pip"))


def test_a_failed_installation_is_explained_and_not_taken_for_done(tmp_path):
    site = Site(tmp_path)
    site.hosts({"a": {}}, burnin_runtime_python=None, burnin_runtime_pip_args="--no-such-option")
    assert site.play().status != 0
    (finding,) = site.report()["hosts"]["a"]["findings"]
    assert finding["code"] == "driver"
    assert "no such option" in finding["message"]
    assert not list(site.state.glob("runtime/venv-*/ready"))
