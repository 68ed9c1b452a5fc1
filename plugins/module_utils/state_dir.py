"""Creates and checks the folder on a host where fleetburn keeps its runtime and its jobs.

Code is run from it, often as root, so no other user may be able to change what is in it.
"""

from __future__ import annotations

import contextlib
import fcntl
import grp
import os
import pwd
import stat
from pathlib import Path
from typing import Any, Iterator

from ansible.module_utils.basic import AnsibleModule

_DEFAULT_STATE_DIR = "~/.local/state/fleetburn"
_OUR_FOLDERS = {"runtime", "jobs"}
_NOBODY = 65534  # NFS and containers show this owner for a root that they do not map


class UnsafeFolder(OSError):
    def __init__(self, why: str) -> None:
        super().__init__(
            f"{why}, so fleetburn's code could be swapped there; fix that, or set "
            "burnin_state_dir to a private folder"
        )


def module_with_state_dir(options: dict[str, Any], **checks: Any) -> AnsibleModule:
    """Return a module that supports check mode, and takes these options and `state_dir`."""
    use_own_home()
    state_dir = {"type": "path", "default": _DEFAULT_STATE_DIR}
    return AnsibleModule({"state_dir": state_dir, **options}, supports_check_mode=True, **checks)


def use_own_home() -> None:
    """Make `~` this user's home if `become` has kept the login user's. Call this first."""
    with contextlib.suppress(KeyError, OSError):
        if Path(os.environ["HOME"]).stat().st_uid == os.geteuid():
            return
    with contextlib.suppress(KeyError):  # a container's user may have no entry
        os.environ["HOME"] = pwd.getpwuid(os.geteuid()).pw_dir


def private_folder(state_dir: Path, *names: str) -> Path:
    """Return a folder inside the state folder, and create what is missing with mode 0700."""
    check_folder(state_dir, *names)
    if _should_be_closed(state_dir):
        state_dir.chmod(0o700)
    folder = state_dir.joinpath(*names)
    for step in (*reversed(folder.parents), folder):
        if not step.is_dir():
            step.mkdir(mode=0o700, exist_ok=True)
    check_folder(state_dir, *names)  # another user may have made one of them first
    return folder


def check_folder(state_dir: Path, *names: str) -> None:
    """Raise UnsafeFolder if another user could replace what is, or will be, in the folder."""
    _check_ancestry(state_dir.parent)
    _check_entry(state_dir, {0})
    for depth in range(len(names)):
        _check_entry(state_dir.joinpath(*names[: depth + 1]), set(), may_be_shared=False)


@contextlib.contextmanager
def locked(folder: Path, wait: bool = True) -> Iterator[bool]:
    """Lock a folder, and yield True if that succeeded. With `wait` it always does."""
    with (folder / "lock").open("a") as lock:
        held = False
        with contextlib.suppress(BlockingIOError):
            fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            held = True
        yield held


def _should_be_closed(folder: Path) -> bool:
    """Return True if the folder is open to other users, but only fleetburn uses it."""
    if not folder.is_dir() or folder.is_symlink():
        return False
    status = folder.stat()
    return (
        status.st_uid == os.geteuid()
        and bool(status.st_mode & 0o077)
        and not status.st_mode & (stat.S_ISVTX | stat.S_ISGID)  # made to be shared
        and folder.resolve() != Path.home().resolve()
        and len(folder.resolve().parents) > 1  # not /opt or /srv
        and not os.path.ismount(folder)
        and all(entry.name in _OUR_FOLDERS for entry in folder.iterdir())
    )


def _check_ancestry(folder: Path) -> None:
    for step in (*reversed(folder.parents), folder):
        _check_entry(step, {0, _NOBODY})


def _check_entry(path: Path, other_owners: set[int], may_be_shared: bool = True) -> None:
    try:
        status = path.stat()  # which also refuses a loop of links
    except FileNotFoundError:
        return
    for owner in (status.st_uid, path.lstat().st_uid):
        if owner != os.geteuid() and owner not in other_owners:
            raise UnsafeFolder(f"{path} belongs to another user (uid {owner})")
    if path.is_symlink():
        _check_ancestry(path.parent / os.readlink(path))
    shared_safely = may_be_shared and status.st_mode & stat.S_ISVTX  # as /tmp is
    if stat.S_ISDIR(status.st_mode) and _others_can_write(status) and not shared_safely:
        raise UnsafeFolder(f"other users can write to {path} ({stat.filemode(status.st_mode)})")


def _others_can_write(status: os.stat_result) -> bool:
    if status.st_mode & stat.S_IWOTH:
        return True
    if not status.st_mode & stat.S_IWGRP:
        return False
    # Most distributions give each user a group of their own, and let it write.
    with contextlib.suppress(KeyError):
        user, group = pwd.getpwuid(status.st_uid).pw_name, grp.getgrgid(status.st_gid)
        return {group.gr_name, *group.gr_mem} != {user}
    return True
