"""Runs a real OpenSSH server on a loopback port, which stands for any number of hosts."""

import contextlib
import getpass
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

from .commands import wait_for

SSHD = shutil.which("sshd", path=f"/usr/sbin:/usr/local/sbin:{os.environ['PATH']}")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Sshd:
    def __init__(self, folder):
        self.folder, self.port, self.process = folder, free_port(), None
        self.sockets = Path(tempfile.mkdtemp(prefix="ssh"))  # a socket's path must be short
        folder.mkdir()
        for key in ("host", "user"):
            subprocess.run(
                ["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True
            )
        (folder / "config").write_text(
            f"ListenAddress 127.0.0.1:{self.port}\nHostKey {folder}/host\nPidFile none\n"
            f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nUsePAM no\nMaxStartups 100\n"
            # An empty home: the user's own start-up files and Ansible's leftovers stay out of it.
            f"SetEnv HOME={folder}\nSubsystem sftp internal-sftp\n"
        )
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)

    def start(self):
        self.process = subprocess.Popen(
            [SSHD, "-D", "-f", self.folder / "config", "-E", self.folder / "log"]
        )
        wait_for(self._listening)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def close(self):
        self.stop()
        for path in self.sockets.iterdir():
            subprocess.run(["ssh", "-qS", path, "-O", "exit", "127.0.0.1"], capture_output=True)
        shutil.rmtree(self.sockets)

    def variables(self, keep_connections=True):
        sharing = "-o ControlMaster=auto -o ControlPersist=60" if keep_connections else ""
        return {
            "ansible_connection": "ssh",
            "ansible_host": "127.0.0.1",
            "ansible_port": self.port,
            "ansible_user": getpass.getuser(),
            "ansible_private_key_file": str(self.folder / "user"),
            "ansible_control_path": f"{self.sockets}/{{{{ inventory_hostname | hash }}}}",
            "ansible_ssh_args": f"-F /dev/null {sharing} -o IdentitiesOnly=yes "
            f"-o StrictHostKeyChecking=no -o UserKnownHostsFile={self.folder}/known",
        }

    def _listening(self):
        assert self.process.poll() is None, (self.folder / "log").read_text()
        with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True
        return False
