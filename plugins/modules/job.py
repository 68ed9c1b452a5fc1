#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: job
short_description: Find, start, poll or stop a detached burn
description:
  - Runs a burn that outlives the connection that started it. No call waits for the burn, so all
    hosts burn together whatever the number of forks.
  - The state V(found) describes the host's latest job.
  - V(started) starts a job, unless it was started before. It fails while another runs.
  - V(polled) describes a job, with its record once it has ended.
  - V(collected) marks a job as included in a report.
extends_documentation_fragment: fleetburn.gpu.internal
attributes:
  check_mode:
    description: Starts, stops and marks nothing.
"""

RETURN = r"""
answer:
  description: The host and its job, as JSON text whose layout is internal.
  returned: success
  type: str
record:
  description: The job's record, compressed.
  returned: for the state V(polled), if it wrote one
  type: str
"""

import fcntl
import json
import os
import re
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import poll
from ..module_utils.detach import detach, release
from ..module_utils.state_dir import check_folder, locked, module_with_state_dir, private_folder

STOP_WAIT_S = 40
OPTIONS = {
    "state": {"choices": ["found", "started", "polled", "collected"], "required": True},
    "name": {"required": True},  # the host's name in the inventory
    "id": {},  # the job's id; without it, the latest job is meant
    "stop": {"type": "bool", "default": False},  # end the job or, for a start, the previous job
    "spec": {"type": "json"},  # what to run
    "baseline": {"type": "json", "no_log": True},  # its probes, which are too long for a log
    "secret": {"no_log": True},  # of a fabric test; it completes the invitation in `spec`
    "prometheus_dir": {"type": "path"},  # where the job keeps its metrics
    "start_in": {"type": "float", "default": 0},  # the seconds from this call to the load's start
    # This is the same moment by /proc/uptime, which stays right however long the call takes.
    "start_at_uptime": {"type": "float"},
    "record": {"choices": ["final", "any"], "default": "final"},  # which record a poll returns
}


class HostBusy(Exception):
    pass


def start_at(params: dict[str, Any]) -> float:
    left_s = params["start_in"]
    if params["start_at_uptime"] is not None:
        left_s = min(left_s, params["start_at_uptime"] - poll.uptime_s())
    return float(time.time() + left_s)


def write_durably(path: Path, text: str) -> None:
    """Write a file that survives a power cut, which is likeliest just as the load begins."""
    with path.open("w", encoding="utf-8") as file:
        file.write(text)
        file.flush()
        os.fsync(file.fileno())


def launch(module: AnsibleModule, job: Path) -> None:
    params = module.params
    spec = json.loads(params["spec"])
    spec.update(start_at=start_at(params), driver=poll.driver(), boot_id=poll.boot_id())
    spec.update(prometheus_dir=params["prometheus_dir"])
    if params["secret"]:
        spec["invitation"]["secret"] = params["secret"]
    job.mkdir(mode=0o700)
    (job / "job.json").touch(mode=0o600)
    write_durably(job / "job.json", json.dumps(spec))
    if params["baseline"]:  # apart from job.json, which every later playbook fetches
        (job / "baseline.json").write_text(params["baseline"], encoding="utf-8")
    (job / "alive").write_text(poll.boot_id())
    # Write these before the launch, so that every burn that runs can be found later.
    (job.parent / "owner").write_text(f"{params['name']} {poll.boot_id()}", encoding="utf-8")
    write_durably(job.parent / "latest", params["id"])
    with (job / "alive").open("a") as lock, (job / "log").open("w") as log:
        fcntl.flock(lock, fcntl.LOCK_EX)
        warning = detach([spec["python"], spec["library"], "job", str(job)], job, log, lock)
    if warning:
        module.warn(warning)


def end_previous_job(module: AnsibleModule, jobs: Path) -> None:
    previous = jobs / poll.folder_name(poll.text(jobs / "latest"))
    deadline = time.monotonic() + STOP_WAIT_S
    while poll.is_running(previous):
        if not module.params["stop"]:
            raise HostBusy("another burn has begun here; the playbook fleetburn.gpu.stop ends it")
        if time.monotonic() > deadline:
            raise HostBusy(f"its last burn did not end within {STOP_WAIT_S} s of a stop request")
        (previous / "stop").touch()
        time.sleep(0.1)
    if warning := release(previous):
        module.warn(warning)


def start(module: AnsibleModule, state_dir: Path, job: Path) -> None:
    metrics = module.params["prometheus_dir"]
    if metrics and not (Path(metrics).is_dir() and os.access(metrics, os.W_OK)):
        raise OSError(f"burnin_prometheus_dir: {metrics} is not a writable folder")
    if not module.check_mode:
        with locked(private_folder(state_dir, "jobs", job.parent.name)):
            if not job.exists():
                end_previous_job(module, job.parent)
                launch(module, job)


def run_state(module: AnsibleModule) -> dict[str, Any]:
    params = module.params
    state, state_dir = params["state"], Path(params["state_dir"]).absolute()
    check_folder(state_dir, "jobs")
    jobs = poll.jobs_folder(state_dir, params["name"])
    job_id = params["id"] or poll.text(jobs / "latest")
    job = jobs / poll.folder_name(job_id)
    if state == "started":
        start(module, state_dir, job)
    elif not module.check_mode and state == "collected" and job.exists():
        (job / "collected").touch()
        if warning := release(job):
            module.warn(warning)
    elif not module.check_mode and params["stop"]:
        poll.ask_to_stop(job)
    # Ansible hides these in the answer, which has job.json and so a fabric test's secret.
    module.no_log_values.update(re.findall(r'"secret": "(\w+)', poll.text(job / "job.json")))
    wanted = {"found": "spec", "polled": params["record"]}.get(state, "")
    return poll.answer(state_dir, job, job_id, wanted)


def main() -> None:
    module = module_with_state_dir(OPTIONS, required_if=[("state", "started", ["id", "spec"])])
    try:
        module.exit_json(**run_state(module))
    except HostBusy as error:
        module.fail_json(msg=str(error), problem="busy")
    except (OSError, ValueError) as error:
        module.fail_json(msg=f"its job cannot be {module.params['state']}: {error}")


if __name__ == "__main__":
    main()
