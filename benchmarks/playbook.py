"""Measures the time that the playbook adds to a burn of this machine, once that is prepared.

python benchmarks/playbook.py [SECONDS] [--simulate]

It runs `fleetburn burn` and burnin.yml in turn, with this Python as the host's runtime.
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Without these, Ansible prints a task's title late, or not at all.
TITLES_FIRST = {"ANSIBLE_DISPLAY_OK_HOSTS": "true", "ANSIBLE_DISPLAY_SKIPPED_HOSTS": "true"}


def timed(*command):
    began = time.monotonic()
    done = subprocess.run(
        [sys.executable, "-m", *map(str, command)],
        cwd=ROOT,
        env=os.environ | TITLES_FIRST,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(done.stdout[-3000:] + done.stderr[-3000:])
    return time.monotonic() - began, done.stdout


def main(arguments):
    seconds = next((int(word) for word in arguments if word.isdigit()), 60)
    with tempfile.TemporaryDirectory() as folder:
        simulate = Path(folder, "host.yml") if "--simulate" in arguments else None
        if simulate:
            simulate.write_text("gpus: 1")
        variables = {
            "burnin_runtime_python": sys.executable,
            "burnin_state_dir": f"{folder}/state",
            "burnin_report_dir": f"{folder}/run",
            "burnin_simulate": simulate and str(simulate),
        }

        def playbook(duration, *more):
            given = json.dumps({**variables, "burnin_duration": duration})
            return timed(
                "ansible.cli.playbook", "burnin.yml", "-i", "gpu_hosts", "-e", given, *more
            )

        playbook(2, "-e", "burnin_stages=gemm-bf16")  # prepares the host
        options = ["--simulate", simulate] if simulate else []
        alone_s, _ = timed("fleetburn", "burn", seconds, "--output", f"{folder}/alone", *options)
        took_s, _ = playbook(seconds)
        _, log = playbook(2, "-e", "burnin_stages=gemm-bf16", "-vvv")
    tasks = re.split(r"^TASK ", log, flags=re.MULTILINE)
    calls = sum(task.count("Using module file") for task in tasks if "Poll the job" not in task)
    print(f"`fleetburn burn {seconds}` took {alone_s:.1f} s, and the playbook {took_s:.1f} s:")
    print(f"{took_s - alone_s:.1f} s more than the command, {took_s - seconds:.1f} s over the load")
    print(f"{calls} module calls besides the polls")


if __name__ == "__main__":
    main(sys.argv[1:])
