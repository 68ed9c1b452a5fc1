"""Runs on a test host, and calls `detach` or `release` on `sleep` as the job module would."""

import fcntl
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[2] / "plugins/module_utils"))

import detach

SLEEPER = ["sh", "-c", 'echo "$PWD $INHERITED"; echo $$ >pid; exec sleep 600']


def held(path):
    lock = path.open("w")
    fcntl.flock(lock, fcntl.LOCK_EX)
    return lock


def start(folder):
    folder.mkdir()
    # For comparison, start a process that has only a session of its own.
    quiet = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.STDOUT}
    with held(folder / "plain") as lock:
        subprocess.Popen(
            ["sleep", "600"], pass_fds=[lock.fileno()], start_new_session=True, **quiet
        )
    with held(folder / "alive") as lock, (folder / "log").open("w") as log:
        return detach.detach(SLEEPER, folder, log, lock)


if __name__ == "__main__":
    verb, folder, detach.TIMEOUT_S = sys.argv[1], Path(sys.argv[2]), float(sys.argv[3])
    print({"start": start, "release": detach.release}[verb](folder) or "", end="")
