"""Checks that no other user can replace the code in a host's state folder."""

import os
import pwd
import stat
from pathlib import Path

import pytest
from ansible_collections.fleetburn.gpu.plugins.module_utils import state_dir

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
