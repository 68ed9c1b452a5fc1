"""The parts of the role burnin_runtime, without Ansible's cost."""

import concurrent.futures
import contextlib
import importlib
import os
import pwd
import stat
import sys
import time
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from support.commands import ROOT

sys.path.append(str(ROOT / "collections"))


def plugin(name):
    return importlib.import_module(f"ansible_collections.fleetburn.gpu.plugins.{name}")


host_python, programs, state_dir, venvs = (
    plugin(f"module_utils.{name}") for name in ("host_python", "programs", "state_dir", "venvs")
)
gathering, runtime_answer, runtime_settings, wheels = (
    importlib.import_module(
        f"ansible_collections.fleetburn.gpu.python.fleetburn.fleet.runtime.{name}"
    )
    for name in ("wheelhouse", "answer", "settings", "wheels")
)
runtime = plugin("modules.runtime")
UsageError, FormatError, Target = wheels.UsageError, runtime_answer.FormatError, wheels.Target

as_root = pytest.mark.skipif(os.geteuid() != 0, reason="gives files to another user")
STRANGER = 54321


def folder(path, mode, owner=-1, group=-1):
    path.mkdir()
    os.chown(path, owner, group)
    path.chmod(mode)
    return path


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_every_folder_that_is_made_is_private(tmp_path):
    state_dir.private_folder(tmp_path / "a/b", "jobs", "c")
    assert [mode_of(path) for path in tmp_path.rglob("*")] == [0o700] * 4


@pytest.mark.parametrize(
    ("mode", "holds", "is_home", "then"),
    [
        (0o755, "runtime", False, 0o700),
        (0o755, "thesis", False, 0o755),
        (0o755, "runtime", True, 0o755),
        (0o1777, "runtime", False, 0o1777),
    ],
)
def test_an_open_state_folder_is_closed_only_if_it_is_ours_alone(
    tmp_path, monkeypatch, mode, holds, is_home, then
):
    state = folder(tmp_path / "state", mode)
    folder(state / holds, 0o700)
    monkeypatch.setenv("HOME", str(state if is_home else tmp_path))
    assert mode_of(state_dir.private_folder(state, "jobs")) == 0o700
    assert mode_of(state) == then


@pytest.mark.parametrize("step", ["way", "way/state", "way/state/runtime"])
@pytest.mark.parametrize("through_link", [False, True])
@pytest.mark.parametrize(
    "how",
    [
        (0o777,),
        pytest.param((0o770, -1, STRANGER), marks=as_root),
        pytest.param((0o700, STRANGER), marks=as_root),
    ],
)
def test_a_folder_where_others_could_swap_the_code_is_refused(tmp_path, step, through_link, how):
    (tmp_path / step).parent.mkdir(parents=True, exist_ok=True)
    bad, state = folder(tmp_path / step, *how), tmp_path / "way/state"
    if through_link:
        state.mkdir(exist_ok=True)
        (tmp_path / "link").symlink_to("way/state")
        state = tmp_path / "link"
    with pytest.raises(OSError, match="could be swapped"):
        state_dir.private_folder(state, "runtime", "new")
    assert (mode_of(bad), list(tmp_path.rglob("new"))) == (how[0], [])


@as_root
def test_a_strangers_link_is_refused_and_a_users_own_group_may_write(tmp_path):
    state = folder(tmp_path / "home", 0o775) / "state"
    assert state_dir.private_folder(state, "jobs").is_dir()
    (tmp_path / "link").symlink_to(state)
    os.lchown(tmp_path / "link", STRANGER, -1)
    with pytest.raises(OSError, match="belongs to another user"):
        state_dir.check_folder(tmp_path / "link", "jobs")


@as_root
def test_the_login_users_home_is_not_the_become_users(tmp_path, monkeypatch):
    own = Path(pwd.getpwuid(0).pw_dir)
    for home, expected in (
        (tmp_path, tmp_path),
        (folder(tmp_path / "login", 0o755, STRANGER), own),
        (tmp_path / "out/of/sight", own),
    ):
        monkeypatch.setenv("HOME", str(home))
        state_dir.use_own_home()
        assert Path.home() == expected


def build(venv):
    (venv / "bin").mkdir(parents=True)
    (venv / "bin/python").touch()


def at_once(hosts, work):
    with concurrent.futures.ThreadPoolExecutor(hosts) as pool:
        futures = [pool.submit(work) for _ in range(hosts)]
    return [future.exception() or future.result() for future in futures]


def test_a_thousand_hosts_wait_for_one_build(tmp_path):
    def slowly(venv):
        build(venv)
        time.sleep(0.5)
        (venv / "last").touch()

    def prepare():
        venv = venvs.Venvs(tmp_path, "run").provide(slowly)
        return venv, (venv / "last").exists()

    ((venv, whole),) = set(at_once(1000, prepare))
    assert whole
    assert [path for path in tmp_path.iterdir() if path.is_dir()] == [venv]


def test_hosts_do_not_all_repeat_a_failure_and_the_next_run_tries_anew(tmp_path):
    tries = []

    def failing(venv):
        tries.append(build(venv))
        raise programs.Refusal("no network")

    errors = at_once(20, lambda: venvs.Venvs(tmp_path, "first").provide(failing))
    assert all("no network" in str(error) for error in errors)
    assert len(tries) == venvs.MAX_FAILURES
    assert not list(tmp_path.glob("*/bin"))
    assert venvs.Venvs(tmp_path, "second").provide(build).is_dir()
    assert not list(tmp_path.glob("first*"))


def test_a_killed_build_is_cleared_and_a_published_one_never_is(tmp_path):
    def killed(venv):
        build(venv)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        venvs.Venvs(tmp_path, "first").provide(killed)
    used = venvs.Venvs(tmp_path, "second").provide(build)
    assert not list(tmp_path.glob("first*"))
    (used / "bin/python").rename(used / "in-use")
    assert venvs.Venvs(tmp_path, "third").provide(build) != used
    assert (used / "in-use").exists()


def test_hosts_whose_locks_do_not_reach_each_other_each_get_a_whole_venv(tmp_path, monkeypatch):
    monkeypatch.setattr(venvs, "locked", lambda *_, **__: contextlib.nullcontext(True))

    def slowly(venv):
        build(venv)
        time.sleep(0.2)

    built = at_once(5, lambda: venvs.Venvs(tmp_path, "run").provide(slowly))
    assert all((venv / "bin/python").exists() for venv in built)


def test_hosts_that_differ_have_venvs_of_their_own(tmp_path, monkeypatch):
    params = {"state_dir": tmp_path, "requirements": [], "run": "run", "pip": "pip"}
    module = SimpleNamespace(params=params, check_mode=True)

    def venv(version="3.12", path="/usr/bin/python3.12", machine="x86_64", libc="2.34"):
        monkeypatch.setattr("platform.machine", lambda: machine)
        monkeypatch.setattr("platform.libc_ver", lambda: ("glibc", libc))
        return runtime.Preparation(module).venv(host_python.Python(version, Path(path)))

    kinds = [venv(), venv("3.11"), venv(path="/opt/p"), venv(machine="aarch64"), venv(libc="2.39")]
    assert (len(set(kinds)), venv()) == (5, kinds[0])


def test_a_sound_library_stays_and_a_damaged_one_is_replaced(tmp_path):
    library = tmp_path / "library.zip"
    runtime.store(library, b"whole")
    inode = library.stat().st_ino
    assert at_once(10, lambda: runtime.store(library, b"whole")) == [None] * 10
    assert (library.stat().st_ino, mode_of(library)) == (inode, 0o600)
    library.write_bytes(b"who")
    runtime.store(library, b"whole")
    assert (library.read_bytes(), list(tmp_path.iterdir())) == (b"whole", [library])


def test_an_ordinary_user_is_told_what_root_must_install(tmp_path, monkeypatch):
    (tmp_path / "dnf").touch(mode=0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("os.geteuid", lambda: STRANGER)
    with pytest.raises(programs.Refusal, match=r"give --become, or have root run `dnf install"):
        host_python.install_python(allowed=True, check_mode=False)


def wheel(path, *metadata):
    name, version, *_ = path.name.split("-")
    head = ["Metadata-Version: 2.1", f"Name: {name}", f"Version: {version}"]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(f"{name}-{version}.dist-info/METADATA", "\n".join([*head, *metadata]))
        archive.writestr(f"{name}-{version}.dist-info/WHEEL", "Wheel-Version: 1.0")
    return path.name


def test_gathering_follows_the_markers_of_the_other_machine(tmp_path, monkeypatch):
    index, gathered = folder(tmp_path / "index", 0o700), folder(tmp_path / "gathered", 0o700)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(index))
    needs = (
        'native; python_version < "3.11" and sys_platform == "darwin" and extra == "fast"',
        'absent; sys_platform == "linux" or platform_machine != "arm64" or extra == "slow"',
    )
    expected = {
        wheel(index / "top-1-py3-none-any.whl", *(f"Requires-Dist: {each}" for each in needs)),
        wheel(index / "native-1-cp39-abi3-macosx_11_0_arm64.whl", "Requires-Dist: top"),
    }
    wheel(index / "native-2-cp39-abi3-manylinux2014_x86_64.whl")
    wheel(gathered / "top-2-py3-none-any.whl", "Requires-Python: >=3.12")  # for another Python
    (gathered / "top-1-py3-none-any.whl").write_text("cut short")

    def gather():
        found = gathering.gather(gathered, Target("3.10", "arm64", None), ["top[fast]"])
        return {path.name for path in found}

    assert gather() == expected
    monkeypatch.delenv("PIP_FIND_LINKS")
    assert gather() == expected  # with nothing to fetch
    with pytest.raises(UsageError, match=r"could not download the wheels for Python 3.14 on Linux"):
        gathering.gather(gathered, Target("3.14", "aarch64"), ["absent"])


def test_a_host_is_given_the_wheels_of_its_own_kind_or_told_what_to_run():
    pip, old, new = (
        "pip-25.3-py3-none-any.whl",
        "numpy-2.2.6-cp310-cp310-manylinux2014_aarch64.whl",
        "numpy-2.3.5-cp314-cp314-manylinux_2_27_x86_64.manylinux_2_28_x86_64.whl",
    )
    names = ["notes.txt", "numpy-x.whl", f"../{old}", new.replace("2.3.5", "2.4.0"), old, new, pip]

    def choose(*target, cuda=None):
        packages = wheels.Packages(wheels.payload.host_requirements(cuda), cuda)
        return wheels.choose_wheels(Target(*target), packages, names, "/wheels")

    assert choose("3.10", "aarch64", 17) == [pip, old]
    assert choose("3.14", "x86_64", 39) == [pip, new]
    with pytest.raises(UsageError, match=r"wheel of numpy==2.2.6 for .* -e wheels_arch=x86_64"):
        choose("3.10", "x86_64")
    with pytest.raises(UsageError, match=r"cupy-cuda13x.*backports.strenum.* -e wheels_cuda=13"):
        choose("3.10", "aarch64", cuda=13)
    with pytest.raises(UsageError, match=r"glibc 2.28 or newer"):
        choose("3.14", "x86_64", 26)


def test_the_gathering_variables_are_read_as_people_type_them():
    def read(**variables):
        return gathering.read_order(variables, lambda value: value)

    order = read(wheels_python=[3.10, "3.12"], wheels_arch="AMD64, arm64", wheels_cuda=13)
    assert (order.python, order.arch) == (("3.10", "3.12"), ("x86_64", "aarch64"))
    assert order.cuda == ("13",)
    with pytest.raises(UsageError, match="did you mean wheels_arch"):
        read(wheels_arc="x86_64")
    with pytest.raises(UsageError, match=r"wheels_python: '3.9' is not known"):
        read(wheels_python="3.9")


def test_wheels_that_are_gone_hold_up_no_stop_and_two_sources_are_refused(tmp_path):
    assert runtime_settings.RUNTIME_PARSERS["wheels"](f"{tmp_path}/gone") == f"{tmp_path}/gone"
    with pytest.raises(UsageError, match="not both"):
        runtime_settings.RuntimeSettings(wheels="/a", host_wheels="/b")


@pytest.mark.parametrize("path", [None, 7, ["/p"], "p", "/{% x %}", "/p\n", "/\x1b", "/" * 5000])
def test_a_hosts_path_must_be_a_plain_full_one(path):
    with pytest.raises(FormatError):
        runtime_answer.result_of({"python": "/p", "library": path})


@pytest.mark.parametrize(
    "damage",
    [
        {"ticket": "../../outside"},
        {"target": None},
        {"target": {"python": "3.9", "machine": "x86_64"}},
        {"target": {"python": "3.12", "machine": "x86_64; reboot"}},
        {"offered": [""] * 10_001},
    ],
)
def test_a_hosts_request_is_checked(damage):
    target = {"python": "3.12", "machine": "x86_64", "libc": "glibc 2.34"}
    sound = {"target": target, "offered": [], "ticket": "0f"}
    assert runtime_answer.request_of(sound).target == Target("3.12", "x86_64", 34)
    with pytest.raises(FormatError):
        runtime_answer.request_of(sound | damage)
