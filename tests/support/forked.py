"""The commands and their workers as real processes that skip Python's start.

Imports are four fifths of what a simulated burn costs, so these are forked with the imports done.
A test about how processes start or end, or one that changes what they import, uses commands.py.
"""

import atexit
import functools
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import threading

from . import fork_server
from .commands import ROOT, environment, finish


def command(name, *arguments, cwd=None, env=None):
    """Runs one of the package's commands to its end."""
    assert "PYTHONPATH" not in (env or {}), "a fork has done its imports"
    return finish(_Command(name, arguments, cwd, environment(**(env or {}))))


fleetburn = functools.partial(command, "fleetburn")


def fork_workers(monkeypatch):
    """For burns in the test's own process."""
    start = fork_server.child_starter(_address())
    monkeypatch.setattr("fleetburn.agent.child_process._start", start)


class _Command(fork_server.Process):
    def __init__(self, name, arguments, cwd, env):
        self._outputs = [tempfile.TemporaryFile("w+") for _ in range(2)]  # noqa: SIM115
        with open(os.devnull) as nothing:  # noqa: PTH123
            files, argv = [nothing, *self._outputs], [name, *arguments]
            super().__init__(_address(), _entry_point(name), files, argv, cwd, env)

    def communicate(self, timeout):
        watchdog = threading.Timer(timeout, self.kill)
        watchdog.daemon = True
        watchdog.start()
        self.wait()
        watchdog.cancel()
        assert self.returncode >= 0, f"it was killed, or ran for over {timeout} s"
        with self._outputs[0] as out, self._outputs[1] as err:
            out.seek(0), err.seek(0)
            return out.read(), err.read()


def _entry_point(name):
    return re.search(rf'^{name} = "(.*:.*)"$', (ROOT / "pyproject.toml").read_text(), re.M)[1]


@functools.cache
def _address():
    folder = tempfile.mkdtemp(prefix="forks")  # private, and short enough for a socket
    atexit.register(shutil.rmtree, folder)
    with socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as listener:
        server = subprocess.Popen(
            [sys.executable, fork_server.__file__, str(listener.fileno())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            env=environment(OPENBLAS_NUM_THREADS="1"),
        )
        atexit.register(server.communicate)
        return listener.getsockname()
