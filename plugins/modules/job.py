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
      - V(collected) notes that the job O(id) is in a report.
    type: str
    choices: [found, started, polled, collected]
    required: true
  name:
    description: The host's name in the inventory.
    type: str
    required: true
  id:
    description: Names the job.
    type: str
  state_dir:
    description: Where jobs are kept on the host.
    type: path
    default: ~/.local/state/fleetburn
  stop:
    description: Ask the job to end its load. With O(state=started), end the one before.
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
    description: The same moment by /proc/uptime, which holds however long the call takes.
    type: float
  unfinished_record:
    description: With O(state=polled), return the record even while the burn runs.
    type: bool
    default: false
"""

EXAMPLES = r"""
- name: Look at the latest burn
  fleetburn.gpu.job:
    state: found
    name: "{{ inventory_hostname }}"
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

import base64
import fcntl
import hashlib
import json
import os
import re
import socket
import time
import zlib
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.detach import detach, release
from ..module_utils.state_dir import (
    DEFAULT_STATE_DIR,
    check_folder,
    locked,
    private_folder,
    use_own_home,
)

MAX_RECORD_BYTES = 32 * 2**20 + 1  # one over the controller's limit, so that it can tell
MAX_FILE_BYTES = 2**20
LOG_CHARACTERS = 2000
STOP_WAIT_S = 40


class Busy(Exception):
    pass


def folder_name(text: str, more: str = "") -> str:
    """Readable, short, harmless in a path, and different for different texts."""
    digest = hashlib.sha256(f"{text}/{more}".encode()).hexdigest()
    return f"{re.sub('[^A-Za-z0-9_-]', '_', text)[:60]}-{digest[:8]}"


def read(path: Path, most_bytes: int = MAX_FILE_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most_bytes)
    except FileNotFoundError:
        return b""


def text(path: Path | str, most_bytes: int = MAX_FILE_BYTES) -> str:
    return read(Path(path), most_bytes).decode(errors="replace").strip()


def boot_id() -> str:
    return text("/proc/sys/kernel/random/boot_id", 100)


def uptime_s() -> float:
    return float(text("/proc/uptime", 100).split()[0])


def driver() -> str:
    loaded = text("/sys/module/nvidia/version", 100) or text("/proc/driver/nvidia/version", 200)
    version = re.search(r"\d{3,}\.[\d.]+", loaded)
    return version[0] if version else ""


def jobs_folder(state_dir: Path, name: str) -> Path:
    """With the machine's own name, since hosts that share a home may all be `localhost`."""
    own = state_dir / "jobs" / folder_name(name, socket.gethostname().split(".")[0])
    if own.exists():
        return own
    # DHCP or cloud-init may have renamed it since the burn began.
    owners, this = own.parent.glob(f"{own.name.rpartition('-')[0]}-*/owner"), f"{name} {boot_id()}"
    return next((owner.parent for owner in owners if text(owner) == this), own)


def is_running(job: Path) -> bool:
    """The job holds this lock for as long as it lives. Unlike a PID, that cannot go stale."""
    # But for NFS, whose server may hold the locks of a host that has restarted.
    if text(job / "alive") != boot_id():
        return False
    with (job / "alive").open() as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def start_at(params: dict[str, Any]) -> float:
    left_s = params["start_in"]
    if params["start_at_uptime"] is not None:
        left_s = min(left_s, params["start_at_uptime"] - uptime_s())
    return float(time.time() + left_s)


def launch(module: AnsibleModule, job: Path) -> None:
    params = module.params
    spec = json.loads(params["spec"])
    spec.update(start_at=start_at(params), driver=driver(), boot_id=boot_id())
    spec.update(prometheus_dir=params["prometheus_dir"])
    job.mkdir(mode=0o700)
    (job / "job.json").write_text(json.dumps(spec))
    (job / "alive").write_text(boot_id())
    # Before the launch, so that no burn runs that a later look would miss.
    (job.parent / "owner").write_text(f"{params['name']} {boot_id()}", encoding="utf-8")
    (job.parent / "latest").write_text(params["id"])
    with (job / "alive").open("a") as lock, (job / "log").open("w") as log:
        fcntl.flock(lock, fcntl.LOCK_EX)
        warning = detach([spec["python"], spec["library"], "job", str(job)], job, log, lock)
    if warning:
        module.warn(warning)


def make_way(module: AnsibleModule, jobs: Path) -> None:
    before, deadline = jobs / folder_name(text(jobs / "latest")), time.monotonic() + STOP_WAIT_S
    while is_running(before):
        if not module.params["stop"]:
            raise Busy("another burn has begun here; the playbook fleetburn.gpu.stop ends it")
        if time.monotonic() > deadline:
            raise Busy(f"its last burn did not end within {STOP_WAIT_S} s of being told to")
        (before / "stop").touch()
        time.sleep(0.1)
    if warning := release(before):
        module.warn(warning)


def start(module: AnsibleModule, state_dir: Path, job: Path) -> None:
    metrics = module.params["prometheus_dir"]
    if metrics and not (Path(metrics).is_dir() and os.access(metrics, os.W_OK)):
        raise OSError(f"burnin_prometheus_dir: {metrics} is not a folder that it may write to")
    if not module.check_mode:
        with locked(private_folder(state_dir, "jobs", job.parent.name)):
            if not job.exists():
                make_way(module, job.parent)
                launch(module, job)


def describe(job: Path, job_id: str, with_spec: bool) -> dict[str, Any]:
    running = is_running(job)  # first: once it is false, the files are final
    return {
        "id": job_id,
        "running": running,
        "collected": (job / "collected").exists(),
        "stop_asked": (job / "stop").exists(),
        "spec": text(job / "job.json") if with_spec else "",
        "progress": text(job / "progress.json"),
        "outlook": text(job / "outlook.json"),
        "disk_error": text(job / "disk_error"),
        "log": "" if running else text(job / "log")[-LOG_CHARACTERS:],
    }


def carry_out(module: AnsibleModule) -> dict[str, Any]:
    params = module.params
    state, state_dir = params["state"], Path(params["state_dir"]).absolute()
    check_folder(state_dir, "jobs")
    jobs = jobs_folder(state_dir, params["name"])
    job_id = params["id"] or text(jobs / "latest")
    job = jobs / folder_name(job_id)
    if state == "started":
        start(module, state_dir, job)
    elif not module.check_mode and state == "collected" and job.exists():
        (job / "collected").touch()
        if warning := release(job):
            module.warn(warning)
    elif not module.check_mode and params["stop"] and is_running(job):
        (job / "stop").touch()

    found = describe(job, job_id, state == "found") if job.exists() else None
    host = {"state_dir": str(state_dir), "boot_id": boot_id(), "uptime_s": uptime_s()}
    result = {"answer": json.dumps({**host, "driver": driver(), "job": found})}
    wanted = state == "polled" and found and (params["unfinished_record"] or not found["running"])
    if wanted and (job / "record.json").exists():
        packed = zlib.compress(read(job / "record.json", MAX_RECORD_BYTES), 3)
        result["record"] = base64.b64encode(packed).decode()
    return result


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
            "unfinished_record": {"type": "bool", "default": False},
        },
        required_if=[("state", "started", ["id", "spec"])],
        supports_check_mode=True,
    )
    try:
        module.exit_json(**carry_out(module))
    except Busy as error:
        module.fail_json(msg=str(error), problem="busy")
    except (OSError, ValueError) as error:
        module.fail_json(msg=f"its job cannot be {module.params['state']}: {error}")


if __name__ == "__main__":
    main()
