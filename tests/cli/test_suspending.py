"""Ctrl-Z and `fg` lose no output, although a stop cuts short a write to a full pipe.

Python's own standard output drops the rest of such a write under PYTHONUNBUFFERED, which many
containers set.
"""

import json
import os
import pickle
import signal
import subprocess
import sys

import pytest

from fleetburn.model.limits import Limits
from fleetburn.report.reading import ReadRequest
from fleetburn.store import codec
from fleetburn.store.sources import sources_in
from fleetburn.system.python_command import python_command
from support.commands import environment
from support.records import gpu, host, saved_run

PAGE, GPUS = 4096, 64


@pytest.fixture
def run(tmp_path):
    return saved_run(tmp_path / "run", host("a", [gpu() for _ in range(GPUS)]))


def output_despite_stops(command, given=b""):
    """Read a page at a time, so that the writer is always in the middle of a long write."""
    env = environment(PYTHONUNBUFFERED="1")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "pipesize": PAGE}
    pages = []
    with subprocess.Popen(command, env=env, **pipes) as process:
        with process.stdin:
            process.stdin.write(given)
        while page := os.read(process.stdout.fileno(), PAGE):
            pages.append(page)
            os.kill(process.pid, signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
            os.kill(process.pid, signal.SIGCONT)
    assert len(pages) > 4
    return b"".join(pages)


def test_a_command_prints_all_of_its_report(run):
    output = output_despite_stops([sys.executable, "-m", "fleetburn", "report", run.path, "--json"])
    entry = json.loads(output)["hosts"]["a"]
    assert (len(entry["gpus"]), len(entry["rates"])) == (GPUS, GPUS)


def test_a_process_that_reads_records_sends_all_of_its_results(run):
    request = ReadRequest(tuple(sources_in(run.records)), Limits(), None, for_page=True)
    command = python_command(sys.executable, "report.reading")
    (result,) = pickle.loads(output_despite_stops(command, codec.dumps(request).encode()))
    assert len(result.examined.report.gpus) == GPUS
