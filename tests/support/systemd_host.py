"""Boots a host with a real systemd, logind, polkit and sshd, and accounts of its own.

It runs this machine's programs, read-only, in namespaces and a control group made for it. Its
/etc, /run and homes are in memory, and it starts only the units that are named here.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from .commands import ROOT, children, wait_for
from .sshd import SSHD, Sshd

USERS = {"root": 0, "ann": 1001, "bob": 1002, "cat": 1003, "dan": 1004}
_DAEMONS = {"sshd": 101, "messagebus": 102, "polkitd": 103}
_UNITS = Path("/usr/lib/systemd/system")
_NEEDED_UNITS = ["dbus.socket", "dbus.service", "polkit.service", "systemd-logind.service"]
_NEEDED_UNITS += ["user.slice", "user-.slice.d", "user@.service", "user-runtime-dir@.service"]
_PAM = "auth sufficient pam_permit.so\naccount required pam_permit.so\n"
_PAM += "session required pam_permit.so\nsession optional pam_systemd.so\n"

_JOIN = 'echo $$ >"$1/cgroup.procs"; shift; exec "$@"'
# $1 holds the host's files, and $2 is an empty folder. The other folders are mounted read-only.
_BOOT = """
files=$1 root=$2; shift 2
mount -t tmpfs -o mode=755 none "$root"
cd "$root"
cp -a "$files/." .
mkdir -p dev proc sys run old var/lib
mkdir -m 1777 tmp var/tmp
for folder; do mkdir -p ".$folder"; mount --bind -o ro "$folder" ".$folder"; done
for link in bin sbin lib lib64; do ln -s "usr/$link" .; done
ln -s /run var/run
mount --bind units usr/lib/systemd/system
for kind in system-generators user-generators user-environment-generators; do
  [ ! -d "usr/lib/systemd/$kind" ] || mount -t tmpfs none "usr/lib/systemd/$kind"
done
mount -t tmpfs -o mode=755 none dev
cp -a /dev/null /dev/zero /dev/random /dev/urandom /dev/tty dev
touch dev/console
mount -t proc none proc
mount --bind -o ro proc/sys proc/sys
mount -t sysfs -o ro none sys
mount -t cgroup2 none sys/fs/cgroup
pivot_root . old
umount -l /old
exec setpriv --bounding-set=-net_admin,-sys_boot,-sys_module,-sys_rawio,-sys_time \\
  env -i container=test /usr/lib/systemd/systemd --unit=sshd.service
"""


def _cgroup_root():
    mounts = (line.split() for line in Path("/proc/self/mounts").read_text().splitlines())
    return next(
        (Path(m[1]) for m in mounts if m[2] == "cgroup2" and os.access(m[1], os.W_OK)), None
    )


def _what_is_missing():
    if (
        os.geteuid() != 0
        or subprocess.run(["unshare", "--mount", "--pid", "--fork", "true"]).returncode
    ):
        return "needs root, with the right to make namespaces"
    if not _cgroup_root():
        return "needs a writable cgroup2 file system"
    pam = [*Path("/usr/lib").glob("*/security/pam_systemd.so")]
    files = [Path("/usr/lib/systemd/user/dbus.socket"), *(_UNITS / name for name in _NEEDED_UNITS)]
    if not (SSHD and pam and all(path.exists() for path in files)):
        return "needs openssh-server, systemd, libpam-systemd, dbus-user-session and polkitd"
    return None


@contextlib.contextmanager
def systemd_host(folder, *logind):
    """Yield a host with these lines in logind.conf, or skip the test if none can run here."""
    if missing := _what_is_missing():
        pytest.skip(missing)
    with contextlib.closing(_SystemdHost(folder / "host", logind)) as host:
        host.start()
        yield host


class _SystemdHost(Sshd):
    """Runs the host. On it, any user may `su` to any other."""

    def __init__(self, folder, logind):
        super().__init__(folder)
        self._cgroup = Path(tempfile.mkdtemp(prefix="fleetburn-test-", dir=_cgroup_root()))
        self._cgroup.chmod(0o755)
        self._write_files(folder / "files", logind)

    def start(self):
        (self.folder / "root").mkdir()
        lent = sorted({"/usr", sys.base_prefix, sys.prefix, str(ROOT)})
        namespaces = ["--mount", "--pid", "--ipc", "--uts", "--cgroup", "--kill-child"]
        command = ["sh", "-ec", _JOIN, "sh", self._cgroup, "unshare", *namespaces]
        command += ["sh", "-ec", _BOOT, "sh", self.folder / "files", self.folder / "root", *lent]
        with (self.folder / "log").open("w") as log:
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True
            )
        wait_for(self._listening)

    def stop(self):
        for init in children(self.process.pid) if self.process.poll() is None else []:
            os.kill(init, signal.SIGKILL)  # which ends its whole namespace
        self.process.wait()
        for folder, _, _ in os.walk(self._cgroup, topdown=False):
            Path(folder).rmdir()

    def path(self, inside):
        (init,) = children(self.process.pid)
        return Path(f"/proc/{init}/root{inside}")

    def console(self, *command):
        """Run a command as root, with no login."""
        (init,) = children(self.process.pid)
        enter = ["nsenter", f"--target={init}", "--mount", "--pid"]
        return _output([*enter, *command], env={"PATH": "/usr/bin:/usr/sbin"})

    def login(self, user, shell_code):
        options = self.variables(keep_connections=False)["ansible_ssh_args"].split()
        address = ["-i", self.folder / "user", "-p", str(self.port), f"{user}@127.0.0.1"]
        return _output(["ssh", "-q", *options, *address, shell_code])

    def _write_files(self, files, logind):
        accounts = USERS | _DAEMONS
        after = "dbus.service systemd-logind.service"
        texts = {
            "etc/passwd": "".join(
                f"{name}:*:{uid}:{uid}::/home/{name}:/bin/sh\n" for name, uid in accounts.items()
            ),
            "etc/group": "".join(f"{name}:x:{uid}:\n" for name, uid in accounts.items())
            + f"users:x:100:{','.join(USERS)}\n",
            "etc/nsswitch.conf": "passwd: files\ngroup: files\nhosts: files\n",
            "etc/machine-id": "f" * 32,
            "etc/pam.d/other": _PAM,
            "etc/pam.d/systemd-user": _PAM,
            "etc/systemd/logind.conf": "\n".join(["[Login]", "UserStopDelaySec=0", *logind, ""]),
            "etc/systemd/system.conf": "[Manager]\nDefaultStandardOutput=null\n",
            "etc/ssh/sshd_config": f"ListenAddress 127.0.0.1:{self.port}\nHostKey /etc/ssh/host\n"
            "AuthorizedKeysFile /etc/ssh/user.pub\nUsePAM yes\nSubsystem sftp internal-sftp\n"
            "KbdInteractiveAuthentication no\nPasswordAuthentication no\nMaxStartups 100\n",
            "units/sshd.service": f"[Unit]\nWants={after}\nAfter={after}\n"
            f"[Service]\nExecStart={SSHD} -D\nRuntimeDirectory=sshd\nKillMode=process\n",
            "units/sysinit.target": "[Unit]\n",
        }
        for name, text in texts.items():
            (files / name).parent.mkdir(parents=True, exist_ok=True)
            (files / name).write_text(text)
        for key in ("host", "user.pub"):
            shutil.copy(self.folder / key, files / "etc/ssh")
        shutil.copy("/etc/ld.so.cache", files / "etc")
        units = [_UNITS / name for name in _NEEDED_UNITS]
        subprocess.run(["cp", "-r", *units, files / "units"], check=True)
        for name, uid in USERS.items():
            (files / "home" / name).mkdir(parents=True)
            os.chown(files / "home" / name, uid, uid)


def _output(command, **more):
    done = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=90, **more
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
