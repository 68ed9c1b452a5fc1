#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: job
short_description: Start, poll or stop a detached burn
description:
  - Runs a burn in a session of its own, so that it outlives the connection that started it.
    No call waits for the burn, so all hosts burn together whatever the number of forks.
  - The role C(fleetburn.gpu.burnin) uses it. Use it directly to look at a burn or to stop one.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Starts and stops nothing.
    support: full
options:
  state:
    description:
      - V(started) starts the run O(run_id), unless it was started before. It fails while
        another burn of this name is running.
      - V(polled) returns the state of the run, and its record once it has ended.
      - V(stopped) asks the run to end its load, and returns at once. Its record does not pass.
    type: str
    choices: [started, polled, stopped]
    default: polled
  name:
    description: The host's name in the record, usually C(inventory_hostname).
    type: str
    required: true
  run_id:
    description: Names the run. Needed to start one; otherwise the default is the latest.
    type: str
  state_dir:
    description: Where jobs are kept on the host.
    type: path
    default: ~/.local/state/fleetburn
  plan:
    description: What to run, as returned by M(fleetburn.gpu.plan). Needed to start.
    type: json
  python:
    description: The interpreter, as returned by M(fleetburn.gpu.runtime). Needed to start.
    type: path
  library:
    description: The library's archive, as returned by M(fleetburn.gpu.runtime). Needed to start.
    type: path
  start_in:
    description: Seconds until the load starts. A delay, so that the host's clock need not be right.
    type: float
    default: 0
  unfinished_record:
    description: With O(state=polled), return the record even while the burn runs.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Look at the latest burn
  fleetburn.gpu.job:
    name: "{{ inventory_hostname }}"
  register: burn

- name: Stop it
  fleetburn.gpu.job:
    name: "{{ inventory_hostname }}"
    state: stopped
"""

RETURN = r"""
run_id:
  description: The run that the answer is about, or null if the host has no such run.
  returned: success
  type: str
running:
  description: Whether its process is alive.
  returned: success
  type: bool
progress:
  description: The state of each GPU, as JSON text whose layout is internal.
  returned: while it runs, once it has written any
  type: str
record:
  description: The host's record, as JSON text.
  returned: with O(state=polled), once it has ended, if it wrote one
  type: str
disk_error:
  description: Why the burn could not write its final record. Empty if it could.
  returned: with O(state=polled), once it has ended
  type: str
boot_id:
  description: The kernel's ID of this boot. The record holds that of its own.
  returned: with O(state=polled), once it has ended
  type: str
log:
  description: The end of what the process printed, which is nothing unless it broke.
  returned: with O(state=polled), once it has ended
  type: str
"""

import fcntl
import hashlib
import json
import re
import time
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.detach import detach
from ..module_utils.state_dir import DEFAULT_STATE_DIR, locked, private_folder

MAX_FILE_BYTES = 32 * 2**20 + 1  # one over the controller's limit, so that it can tell
LOG_CHARACTERS = 2000
BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


def folder_name(text: str) -> str:
    """Readable, short, harmless in a path, and different for different texts."""
    digest = hashlib.sha256(text.encode()).hexdigest()
    return f"{re.sub('[^A-Za-z0-9_-]', '_', text)[:60]}-{digest[:8]}"


def read(path: Path) -> str | None:
    if not path.exists():
        return None
    with path.open(encoding="utf-8", errors="replace") as file:
        return file.read(MAX_FILE_BYTES)


def is_running(run: Path) -> bool:
    """The job holds this lock for as long as it lives. Unlike a PID, that cannot go stale."""
    if not (run / "alive").exists():
        return False
    with (run / "alive").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def launch(run: Path, params: dict[str, Any]) -> None:
    job = {
        "host": params["name"],
        "plan": json.loads(params["plan"]),
        "start_at": time.time() + params["start_in"],
    }
    run.mkdir(mode=0o700)
    (run / "job.json").write_text(json.dumps(job))
    with (run / "alive").open("w") as lock, (run / "log").open("w") as log:
        fcntl.flock(lock, fcntl.LOCK_EX)
        detach([params["python"], params["library"], "job", str(run)], run, log, lock)


def start(module: AnsibleModule, state_dir: Path, jobs: Path) -> bool:
    run_id = module.params["run_id"]
    run = jobs / folder_name(run_id)
    if module.check_mode:
        refuse_second_burn(module, jobs)
        return not run.exists()
    with locked(private_folder(state_dir, "jobs", jobs.name)):
        if run.exists():
            return False
        refuse_second_burn(module, jobs)
        launch(run, module.params)
        (jobs / "latest").write_text(run_id)
    return True


def refuse_second_burn(module: AnsibleModule, jobs: Path) -> None:
    latest = read(jobs / "latest")
    if latest and latest != module.params["run_id"] and is_running(jobs / folder_name(latest)):
        message = (
            f"the burn {latest} is still running here; the playbook fleetburn.gpu.stop ends it"
        )
        module.fail_json(msg=message, problem="busy")


def carry_out(module: AnsibleModule) -> dict[str, Any]:
    state, state_dir = module.params["state"], Path(module.params["state_dir"]).absolute()
    jobs = state_dir / "jobs" / folder_name(module.params["name"])
    changed = state == "started" and start(module, state_dir, jobs)
    run_id = module.params["run_id"] or read(jobs / "latest") or ""
    run = jobs / folder_name(run_id)
    running = is_running(run)
    result = {"changed": changed, "running": running, "run_id": run_id if run.exists() else None}
    if running:
        result["progress"] = read(run / "progress.json")
    if running and state == "stopped":
        result["changed"] = not (run / "stop").exists()
        if not module.check_mode:
            (run / "stop").touch()
    if state == "polled" and (not running or module.params["unfinished_record"]):
        result["record"] = read(run / "record.json")
    if state == "polled" and not running:
        result["disk_error"] = (read(run / "disk_error") or "").strip()
        result["boot_id"] = BOOT_ID.read_text().strip() if BOOT_ID.exists() else ""
        result["log"] = (read(run / "log") or "")[-LOG_CHARACTERS:]
    return result


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "state": {"choices": ["started", "polled", "stopped"], "default": "polled"},
            "name": {"required": True},
            "run_id": {},
            "state_dir": {"type": "path", "default": DEFAULT_STATE_DIR},
            "plan": {"type": "json"},
            "python": {"type": "path"},
            "library": {"type": "path"},
            "start_in": {"type": "float", "default": 0},
            "unfinished_record": {"type": "bool", "default": False},
        },
        required_if=[("state", "started", ["run_id", "plan", "python", "library"])],
        supports_check_mode=True,
    )
    try:
        module.exit_json(**carry_out(module))
    except (OSError, ValueError) as error:
        module.fail_json(msg=f"the job cannot be {module.params['state']}: {error}")


if __name__ == "__main__":
    main()
