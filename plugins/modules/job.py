#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: job
short_description: Find, start, poll or stop a detached burn
description:
  - Runs a burn that outlives the connection that started it. No call waits for the burn, so all
    hosts burn together whatever the number of forks.
  - A step of this collection's roles. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Starts, stops and marks nothing.
    support: full
options:
  state:
    description:
      - V(found) describes the host's latest job.
      - V(started) starts the job O(id), unless it was started before. It fails while another runs.
      - V(polled) describes the job O(id), with its record once it has ended.
      - V(collected) marks the job O(id) as included in a report.
    type: str
    choices: [found, started, polled, collected]
    required: true
  name:
    description: The host's name in the inventory.
    type: str
    required: true
  id:
    description: The job's id.
    type: str
  state_dir:
    description: Where jobs are kept on the host.
    type: path
    default: ~/.local/state/fleetburn
  stop:
    description: Ask the job to end its load. With O(state=started), stop the previous job.
    type: bool
    default: false
  spec:
    description: What to run. Needed to start.
    type: json
  prometheus_dir:
    description: Where the job keeps its metrics.
    type: path
  start_in:
    description: The seconds that were left until the load's start when this call was made.
    type: float
    default: 0
  start_at_uptime:
    description: The same moment by /proc/uptime, which stays right however long the call takes.
    type: float
  record:
    description: With O(state=polled), return only a V(final) record, or V(any).
    type: str
    choices: [final, any]
    default: final
"""


RETURN = r"""
answer:
  description: The host and its job, as JSON text whose layout is internal.
  returned: success
  type: str
record:
  description: The job's record, compressed.
  returned: with O(state=polled), if it wrote one
  type: str
"""

import fcntl
import json
import os
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import poll
from ..module_utils.detach import detach, release
from ..module_utils.state_dir import (
    DEFAULT_STATE_DIR,
    check_folder,
    locked,
    private_folder,
    use_own_home,
)

STOP_WAIT_S = 40


class HostBusy(Exception):
    pass


def start_at(params: dict[str, Any]) -> float:
    left_s = params["start_in"]
    if params["start_at_uptime"] is not None:
        left_s = min(left_s, params["start_at_uptime"] - poll.uptime_s())
    return float(time.time() + left_s)


def launch(module: AnsibleModule, job: Path) -> None:
    params = module.params
    spec = json.loads(params["spec"])
    spec.update(start_at=start_at(params), driver=poll.driver(), boot_id=poll.boot_id())
    spec.update(prometheus_dir=params["prometheus_dir"])
    job.mkdir(mode=0o700)
    (job / "job.json").write_text(json.dumps(spec))
    (job / "alive").write_text(poll.boot_id())
    # Write these before the launch, so that every burn that runs can be found later.
    (job.parent / "owner").write_text(f"{params['name']} {poll.boot_id()}", encoding="utf-8")
    (job.parent / "latest").write_text(params["id"])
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
    wanted = {"found": "spec", "polled": params["record"]}.get(state, "")
    return poll.answer(state_dir, job, job_id, wanted)


def main() -> None:
    use_own_home()
    module = AnsibleModule(
        argument_spec={
            "state": {"choices": ["found", "started", "polled", "collected"], "required": True},
            "name": {"required": True},
            "id": {},
            "state_dir": {"type": "path", "default": DEFAULT_STATE_DIR},
            "stop": {"type": "bool", "default": False},
            "spec": {"type": "json"},
            "prometheus_dir": {"type": "path"},
            "start_in": {"type": "float", "default": 0},
            "start_at_uptime": {"type": "float"},
            "record": {"choices": ["final", "any"], "default": "final"},
        },
        required_if=[("state", "started", ["id", "spec"])],
        supports_check_mode=True,
    )
    try:
        module.exit_json(**run_state(module))
    except HostBusy as error:
        module.fail_json(msg=str(error), problem="busy")
    except (OSError, ValueError) as error:
        module.fail_json(msg=f"its job cannot be {module.params['state']}: {error}")


if __name__ == "__main__":
    main()
