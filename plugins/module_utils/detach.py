"""Starts a process that outlives the connection, and the logout that follows.

systemd may end everything in a login's control group. So the caller first moves itself into a
systemd scope of its own, which its child inherits. The process is thus started exactly once and in
the same way, whether or not systemd cooperates.
"""

from __future__ import annotations

import contextlib
import os
import pwd
import re
import shlex
import subprocess
import time
import uuid
from pathlib import Path
from typing import IO, Callable

TIMEOUT_S = 15.0  # the time allowed for all of one call's requests to systemd

_SYSTEMD_RUNS = Path("/run/systemd/system")
_CGROUPS = Path("/proc/self/cgroup")
_LINGERING_USERS = Path("/var/lib/systemd/linger")
_LOGIN = re.compile(r"/user-(?P<uid>\d+)\.slice/(?:(?P<session>session-)|user@)")
_MARK = "turned_lingering_on"  # a file in the folder of the burn that must turn lingering off
_NO_LIMIT = str(2**64 - 1)


class _SystemdError(Exception):
    pass


def detach(command: list[str], folder: Path, log: IO[str], lock: IO[str]) -> str | None:
    """Start a process that inherits `lock`. Return a warning if a logout may still end it."""
    warning = None
    try:
        _leave_login(_Systemd(), folder)
    except _SystemdError as error:
        release(folder)
        warning = (
            f"a logout may end this burn, because {error}. Use --become, or have root run "
            f"`loginctl enable-linger {_name(os.geteuid())}`, or stay logged in to the host"
            if os.geteuid()
            else f"a logout may end this burn, because {error}. Stay logged in to the host"
        )
    subprocess.Popen(
        command,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=log,
        stderr=log,
        pass_fds=[lock.fileno()],
        start_new_session=True,
    )
    return warning


def release(folder: Path) -> str | None:
    """Undo what `detach` changed, once the process has ended. Return a warning on failure."""
    mark, systemd = folder / _MARK, _Systemd()
    if not mark.exists():
        return None
    try:
        others = [other for other in systemd.burn_folders() if other != folder and other.is_dir()]
        if others:  # they still need lingering, so one of them must turn it off later
            (others[0] / _MARK).touch()
        elif _lingers():
            systemd.set_lingering("disable")
    except _SystemdError as error:
        return (
            f"lingering was turned on for the burn and is still on, because {error}. "
            f"Run `loginctl disable-linger {_name(os.geteuid())}`"
        )
    mark.unlink(missing_ok=True)
    return None


def _leave_login(systemd: _Systemd, folder: Path) -> None:
    login = _SYSTEMD_RUNS.is_dir() and _LOGIN.search(_CGROUPS.read_text())
    if not login:
        return
    if os.geteuid():
        # With `become`, the session's owner decides. Outside a session we run under a user's
        # manager, which always ends at logout.
        if login["session"] and not systemd.kills_at_logout(_name(int(login["uid"]))):
            return
        if not _lingers():
            (folder / _MARK).touch()
            systemd.set_lingering("enable")
        systemd.wait_for_user_manager()
    systemd.enter_scope(folder)


def _name(uid: int) -> str:
    with contextlib.suppress(KeyError):
        return pwd.getpwuid(uid).pw_name
    return str(uid)


def _lingers() -> bool:
    # loginctl cannot be used: it fails both for a user who is logged out and on a timeout.
    return (_LINGERING_USERS / _name(os.geteuid())).exists()


class _Systemd:
    """Talks to the system's manager as root, and otherwise to the user's own manager."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + TIMEOUT_S
        self._manager = "--user" if os.geteuid() else "--system"
        self._user_bus = Path(f"/run/user/{os.geteuid()}/bus")

    def kills_at_logout(self, user: str) -> bool:
        answer = self._run(
            "busctl get-property org.freedesktop.login1 /org/freedesktop/login1 "
            "org.freedesktop.login1.Manager KillUserProcesses KillOnlyUsers KillExcludeUsers"
        )
        # The lines read `b true` and `as 2 "ann" "bob"`.
        everyone, only, spared = (shlex.split(line) for line in answer.splitlines())
        if user in spared[2:]:  # an empty list may or may not spare root: assume the worst
            return False
        return user in only[2:] if only[2:] else everyone[1] == "true"

    def set_lingering(self, verb: str) -> None:
        self._run(f"loginctl --no-ask-password {verb}-linger {os.geteuid()}")

    def wait_for_user_manager(self) -> None:
        """Wait, since the manager may be starting, or still stopping after the last burn."""
        unit = f"user@{os.geteuid()}.service"
        self._wait(lambda: not self._run("systemctl list-jobs --no-legend", unit), unit)
        if not self._user_bus.exists():
            raise _SystemdError("the user has no D-Bus; the package dbus-user-session brings one")

    def enter_scope(self, folder: Path) -> None:
        scope = f"fleetburn-{uuid.uuid4().hex[:12]}.scope"
        properties = [
            ["PIDs", "au", "1", str(os.getpid())],
            ["Description", "s", str(folder)],
            ["CollectMode", "s", "inactive-or-failed"],
            ["TasksMax", "t", _NO_LIMIT],  # a scope's default may be far lower than a login's
        ]
        self._run(
            f"busctl {self._manager} call org.freedesktop.systemd1 /org/freedesktop/systemd1 "
            "org.freedesktop.systemd1.Manager StartTransientUnit ssa(sv)a(sa(sv))",
            *[scope, "fail", str(len(properties))],
            *[word for each in properties for word in each],
            "0",
        )
        self._wait(lambda: scope in _CGROUPS.read_text(), scope)

    def burn_folders(self) -> list[Path]:
        """Return the job folder of each burn that this user is running."""
        if not self._user_bus.exists():
            return []
        answer = self._run("systemctl --user show --property=Description --value fleetburn-*.scope")
        return [Path(line) for line in answer.splitlines() if line.startswith("/")]

    def _wait(self, started: Callable[[], bool], unit: str) -> None:
        while not started():
            if time.monotonic() > self._deadline:
                raise _SystemdError(f"systemd did not start {unit} in {TIMEOUT_S:g} s")
            time.sleep(0.05)

    def _run(self, words: str, *more: str) -> str:
        command = [*words.split(), *more]
        # `become` leaves these unset, or as the other user had them.
        own = {
            "XDG_RUNTIME_DIR": str(self._user_bus.parent),
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={self._user_bus}",
        }
        try:
            done = subprocess.run(
                command,
                env={**os.environ, **own},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="replace",
                timeout=self._deadline - time.monotonic(),
            )
        except subprocess.TimeoutExpired:
            raise _SystemdError(f"{command[0]} got no answer in {TIMEOUT_S:g} s") from None
        except OSError as error:
            raise _SystemdError(f"{command[0]} cannot be run: {error.strerror}") from None
        if done.returncode:
            raise _SystemdError(f'{command[0]} said "{done.stderr.strip()}"')
        return done.stdout
