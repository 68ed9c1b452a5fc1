"""The role burnin_runtime builds real virtual environments, with a network and without."""

import json
import os
import platform
import re
import shlex
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from support.commands import ROOT, finish, read_json, start
from support.site import Site, ansible_program
from support.sshd import SSHD

pytestmark = pytest.mark.download

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
NO_NETWORK = ["unshare", "--net", *["--map-current-user"] * bool(os.geteuid())]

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


@pytest.fixture
def _namespaces():
    if not shutil.which("unshare") or subprocess.run([*NO_NETWORK, "true"]).returncode:
        pytest.skip("needs a network namespace")


def gather(site, **variables):
    site.env["ANSIBLE_COLLECTIONS_PATH"] = str(ROOT / "collections")
    given = json.dumps({"wheels_python": PYTHON, "wheels_arch": platform.machine(), **variables})
    command = [ansible_program("ansible-playbook"), "fleetburn.gpu.wheels", "-e", given]
    assert finish(start(command, site.folder, site.env)).status == 0
    return site.folder / "fleetburn-wheels"


def runtime_play(results, hosts="all", **keywords):
    """The role alone. What it registers for each host is saved in the file `results`."""
    registered = "ansible_play_hosts | map('extract', hostvars, '__burnin_runtime')"
    content = f"{{{{ dict(ansible_play_hosts | zip({registered})) | to_json }}}}"
    save = {"copy": {"content": content, "dest": str(results)}, "delegate_to": "localhost"}
    local = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
    return {
        "hosts": hosts,
        "gather_facts": False,
        "ignore_errors": True,
        "environment": "{{ host_environment | default({}) }}",
        "roles": ["fleetburn.gpu.burnin_runtime"],
        "tasks": [save | {"run_once": True, "check_mode": False, "vars": local}],
        **keywords,
    }


def script(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def without_ensurepip(folder):
    """As on Ubuntu without python3-venv."""
    (folder / "bare").mkdir()
    (folder / "bare/ensurepip.py").write_text("raise ImportError")
    return {"PYTHONPATH": str(folder / "bare"), **NO_BYTECODE}


@pytest.mark.usefixtures("_namespaces")
@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler, for a stand-in libcuda")
def test_the_cuda_12_runtime_installs_with_no_network_and_compiles_every_kernel(tmp_path):
    site = Site(tmp_path)
    subprocess.run(
        ["cc", "-shared", "-xc", "-", "-o", tmp_path / "libcuda.so.1"],
        input=DRIVER,
        text=True,
        check=True,
    )
    driver = {"LD_LIBRARY_PATH": str(tmp_path)}
    try:
        site.hosts(
            {"a": {}, "old": {"burnin_runtime_cuda": 13, "burnin_state_dir": f"{tmp_path}/old"}},
            burnin_simulate=None,
            burnin_runtime_python=None,
            burnin_runtime_host_wheels=str(gather(site, wheels_controller="none")),
            host_environment=driver | NO_BYTECODE,
        )
        playbook = site.own_playbook(runtime_play(tmp_path / "results"))
        command = [ansible_program("ansible-playbook"), playbook, "-i", site.inventory]
        finish(start([*NO_NETWORK, *command], tmp_path, site.env))
        results = read_json(tmp_path / "results")
        assert "CUDA 13 needs driver 580" in results["old"]["msg"]
        assert not (tmp_path / "old").exists()

        python, library = results["a"]["python"], results["a"]["library"]
        kernels = [path.stem for path in ROOT.glob("python/**/*.cu")]
        compiled = finish(start([python, "-I", "-c", COMPILE, library, *kernels]))
        assert compiled.out.startswith("NVRTC 12")
        assert compiled.out.count("compiled") == len(kernels) > 0
        loaded = finish(start([python, "-I", "-c", LOAD, library], env=driver))
        assert loaded.out.startswith("cuBLASLt 12.")

        # The pins name everything that gathering found the packages to need.
        installed = Path(python).parents[1].glob("lib/*/site-packages/*.dist-info")
        gathered = {path.name.split("-")[0] for path in tmp_path.glob("fleetburn-wheels/*")}
        assert {path.name.split("-")[0] for path in installed} == gathered - {"pip"}
    finally:
        for folder in (site.state, tmp_path / "fleetburn-wheels"):  # over two gigabytes
            shutil.rmtree(folder, ignore_errors=True)


@pytest.mark.usefixtures("_namespaces")
def test_hosts_with_no_network_are_sent_what_they_lack_and_no_more(tmp_path, sshd):
    connection = sshd.variables()
    server = shlex.join([*NO_NETWORK, SSHD, "-i", "-f", str(sshd.folder / "config")])
    connection["ansible_ssh_common_args"] = f"-o {shlex.quote(f'ProxyCommand={server}')}"
    site = Site(tmp_path, connection)
    wheels = gather(site, wheels_cuda="none", wheels_arch="x86_64,aarch64")
    partial = tmp_path / "partial"
    shutil.copytree(wheels, partial, ignore=shutil.ignore_patterns("numpy*"))
    abandoned = sshd.folder / ".ansible/tmp/ansible-tmp-1"  # by a controller that was killed
    abandoned.mkdir(parents=True)
    for name in ("fleetburn-upload-0", "numpy.whl"):
        (abandoned / name).touch()

    lacking = {"burnin_runtime_wheels": str(partial), "burnin_state_dir": f"{tmp_path}/lacking"}
    site.hosts(
        {"a": {}, "b": {}, "lacking": lacking},
        burnin_runtime_python=None,
        burnin_runtime_wheels="fleetburn-wheels",
        ansible_remote_tmp=str(abandoned.parent),
        host_environment=without_ensurepip(tmp_path),
    )
    plays = runtime_play(tmp_path / "first"), runtime_play(tmp_path / "again", "a", name="Again")
    before, _, after = site.play("-vvv", playbook=site.own_playbook(*plays)).out.partition(
        "[Again]"
    )

    first, again = read_json(tmp_path / "first"), read_json(tmp_path / "again")
    assert first["a"]["python"] == first["b"]["python"]
    assert finish(start([first["a"]["python"], "-I", "-c", "import numpy"])).status == 0
    sent = re.findall(r" PUT \S+/(\w+)-\S+\.whl TO ", before)
    assert sorted(sent) == ["numpy", "pip"]  # once, for both hosts of the state folder
    assert not list(sshd.folder.rglob("*.whl"))
    assert not [
        path for path in site.state.rglob("*") if path.is_dir() and path.stat().st_mode & 63
    ]
    assert stat.S_IMODE(site.state.stat().st_mode) == 0o700

    assert re.search(r"no sound wheel of numpy==[\d.]+ for", first["lacking"]["msg"])
    assert f"fleetburn.gpu.wheels -e wheels_python={PYTHON}" in first["lacking"]["msg"]

    assert again["a"] == first["a"] | {"changed": False}
    assert len(re.findall(r"Using module file .*runtime.py", after)) == 1

    # The same folder sets up a controller.
    pip = [sys.executable, "-m", "pip", "--isolated", "install", "--dry-run", "--ignore-installed"]
    options = ["--no-index", "--find-links", wheels, "-r", ROOT / "requirements/controller.txt"]
    assert finish(start([*NO_NETWORK, *pip, *options])).status == 0


def test_hosts_install_from_their_index_and_burn_and_a_failure_is_explained(tmp_path):
    def host(name, variables):
        setting = " ".join(f"{name}={shlex.quote(value)}" for name, value in variables.items())
        python = script(tmp_path / f"{name}.sh", f'{setting} exec {sys.executable} "$@"')
        return {"ansible_python_interpreter": python, "burnin_state_dir": f"{site.state}/{name}"}

    site, bare = Site(tmp_path), without_ensurepip(tmp_path)
    hosts = {
        "usual": host("usual", NO_BYTECODE),
        "bare": host("bare", bare),
        "failing": host("failing", bare) | {"burnin_runtime_pip_args": "--no-such-option"},
    }
    site.hosts(hosts, burnin_runtime_python=None)
    assert site.play().status != 0
    assert site.verdicts() == {"usual": "pass", "bare": "pass", "failing": "incomplete"}
    (finding,) = site.report()["hosts"]["failing"]["findings"]
    assert finding["code"] == "driver"
    assert "no such option" in finding["message"]
    assert "burnin_runtime_wheels" in finding["message"]
    built = {path.relative_to(site.state).parts[0] for path in site.state.glob("*/runtime/*/*/bin")}
    assert built == {"usual", "bare"}


def python_39():
    versions = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"), "versions")
    for python in filter(None, [*versions.glob("3.9.*/bin/python"), shutil.which("python3.9")]):
        if subprocess.run([python, "-V"], capture_output=True).returncode == 0:
            return str(python)
    return pytest.skip("needs Python 3.9")


@pytest.mark.skipif(os.geteuid() != 0, reason="only root installs a Python")
def test_a_host_with_python_39_gets_a_newer_one_or_is_told_what_to_install(tmp_path):
    def host(name, manager, offers=None, **variables):
        """With nothing on its PATH but a stand-in for its package manager."""
        folder = tmp_path / name
        link = f"{shutil.which('ln')} -s {sys.executable} {folder}/python{PYTHON}"
        install = f'case "$*" in *" {offers}") {link};; *) echo "No match" >&2; exit 1;; esac'
        script(folder / manager, f'echo "$*" >> {folder}/asked\n{install}')
        python = script(folder / "python3", f'PATH={folder} exec {python_39()} "$@"')
        return {"ansible_python_interpreter": python, **variables}

    def asked(name):
        return "".join(path.read_text() for path in tmp_path.glob(f"{name}/asked")).splitlines()

    site = Site(tmp_path)
    hosts = {
        "rocky": host("rocky", "dnf", "python3.11"),
        "sles": host("sles", "zypper"),
        "debian": host("debian", "apt-get"),
        "forbidden": host("forbidden", "dnf", burnin_runtime_install_python="No"),
        "checked": host("checked", "dnf"),
        "given": host("given", "dnf", burnin_runtime_python=python_39()),
    }
    environment = without_ensurepip(tmp_path)
    site.hosts(hosts, burnin_runtime_python=None, host_environment=environment)
    check = runtime_play(tmp_path / "check", "checked", check_mode=True)
    site.play(playbook=site.own_playbook(runtime_play(tmp_path / "results", "!checked"), check))
    results = read_json(tmp_path / "results") | read_json(tmp_path / "check")

    assert asked("rocky") == [f"install --assumeyes python3.{minor}" for minor in (12, 11)]
    assert finish(start([results["rocky"]["python"], "-I", "-c", "import numpy"])).status == 0
    for name, words in {
        "sles": "`zypper install python312` (or python311) gave none",
        "debian": "it has Python 3.9, and fleetburn needs one from 3.10 to 3.14",
        "forbidden": "is off, so run `dnf install python3.12`",
        "checked": "without --check, the playbook would run `dnf install python3.12`",
        "given": "is not Python 3.10 or newer",
    }.items():
        assert words in results[name]["msg"]
        assert bool(asked(name)) == (name == "sles")


def test_only_known_fields_of_a_hosts_answer_reach_the_play(tmp_path):
    def answering(name, **answer):
        (tmp_path / f"{name}.json").write_text(json.dumps(answer))
        python = script(tmp_path / f"{name}.sh", f"cat >/dev/null; cat {tmp_path}/{name}.json")
        return {"ansible_python_interpreter": python}

    extra = {"ansible_facts": {"burnin_gpus": "0"}, "add_host": {"host_name": "x"}, "other": 1}
    hosts = {
        "chatty": answering("chatty", python="/p", library="/l", changed="yes", **extra),
        "template": answering("template", python="/{{ 6 * 7 }}", library="/l"),
        "failed": answering("failed", failed=True, msg="{{ 6 * 7 }}\x1b", problem="lost", **extra),
    }
    site = Site(tmp_path)
    site.hosts(hosts)
    site.play(playbook=site.own_playbook(runtime_play(tmp_path / "results")))
    results = read_json(tmp_path / "results")
    assert results["chatty"] == {"changed": False, "failed": False, "python": "/p", "library": "/l"}
    assert "no usable `python`" in results["template"]["msg"]
    assert (results["failed"]["msg"], results["failed"]["problem"]) == ("{{ 6 * 7 }} ", "not_run")
    assert not set(extra) & set(results["failed"])
