#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: driver
short_description: Decide what a host's NVIDIA driver needs, and test that it computes
description:
  - A step of the role C(fleetburn.gpu.nvidia_driver). Its options are internal.
  - The role gives only O(step). The controller makes every decision, and sends questions to this
    module, which changes nothing.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: It never changes the host.
    support: full
options:
  step:
    description: The step of the role that the action plugin runs.
    type: str
    choices: [check, plan, list_remaining, decide_reboot, verify]
  failure:
    description: For the last three steps, the result of the task that failed, or an empty one.
    type: dict
  modprobe:
    description: For the step V(verify), the result of the task that loaded the driver.
    type: dict
  question:
    description:
      - V(facts) describes the host, and V(gpu_test) computes on each GPU.
      - V(available) lists packages and V(dry_run) resolves O(command), as if O(files) were written.
    type: str
    choices: [facts, available, dry_run, gpu_test]
  paths:
    description: The files that the role may have written.
    type: list
    elements: str
    default: []
  services:
    description: The services whose state to report.
    type: list
    elements: str
    default: []
  manager:
    description: The package manager.
    type: str
    choices: [apt, dnf]
  files:
    description: The content of each of the package manager's files, by its path.
    type: dict
    default: {}
  key_url:
    description: The URL of the repository's key. A temporary copy stands in for O(key_path).
    type: str
  key_path:
    description: The path by which O(files) refer to that key.
    type: str
  pattern:
    description: A regular expression for the names of packages.
    type: str
  command:
    description: The package manager's command line.
    type: list
    elements: str
"""

EXAMPLES = r"""
- name: Check the host and choose its driver
  fleetburn.gpu.driver:
    step: plan
  become: true
  register: plan
"""

RETURN = r"""
answer:
  description: The answer to O(question), as JSON.
  returned: success
  type: str
"""

import json
import os
from http.client import HTTPException
from pathlib import Path
from typing import Any, Callable

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.urls import open_url

from ..module_utils import driver_apt, driver_dnf, driver_facts, gpu_test
from ..module_utils.programs import SetupError

ROOT = Path("/")
MAX_KEY_BYTES = 2**20


def facts(module: AnsibleModule) -> dict[str, Any]:
    system, paths = driver_facts.system(ROOT), module.params["paths"]
    manager = driver_apt if system["distribution"] in ("debian", "ubuntu") else driver_dnf
    return {
        **system,
        **driver_facts.hardware(ROOT),
        **driver_facts.loaded(ROOT),
        **driver_facts.services(ROOT, module.params["services"]),
        "kernels": driver_facts.kernels(ROOT),
        "signing": driver_facts.signing(ROOT),
        "builds": driver_facts.builds(ROOT),
        "files": driver_facts.files(paths),
        "packages": manager.installed(),
        "sources": manager.sources(paths),
        "interrupted": driver_apt.interrupted(),
        "stream": driver_dnf.stream(),
        "locks": driver_dnf.locks(),
    }


def package_manager(module: AnsibleModule) -> driver_apt.ScratchApt | driver_dnf.ScratchDnf:
    params, scratch = module.params, Path(module.tmpdir)
    files = params["files"]
    if params["key_url"]:
        key = scratch / Path(params["key_path"]).name
        try:
            key.write_bytes(open_url(params["key_url"], timeout=60).read(MAX_KEY_BYTES))
        except (OSError, HTTPException) as error:
            raise SetupError(
                f"the host cannot fetch the repository's key {params['key_url']} ({error}); check "
                "its network, nvidia_driver_mirror and nvidia_driver_key"
            ) from None
        files = {path: text.replace(params["key_path"], str(key)) for path, text in files.items()}

    manager = driver_apt.ScratchApt if params["manager"] == "apt" else driver_dnf.ScratchDnf
    return manager(scratch, files)


QUESTIONS: dict[str, Callable[[AnsibleModule], dict[str, Any]]] = {
    "facts": facts,
    "available": lambda module: package_manager(module).available(module.params["pattern"]),
    "dry_run": lambda module: package_manager(module).dry_run(module.params["command"]),
    "gpu_test": lambda _: dict(zip(("passed", "problems"), gpu_test.run_test())),
}


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "step": {"choices": ["check", "plan", "list_remaining", "decide_reboot", "verify"]},
            "failure": {"type": "dict"},
            "modprobe": {"type": "dict"},
            "question": {"choices": list(QUESTIONS)},
            "paths": {"type": "list", "elements": "str", "default": []},
            "services": {"type": "list", "elements": "str", "default": []},
            "manager": {"choices": ["apt", "dnf"]},
            "files": {"type": "dict", "default": {}},
            "key_url": {"no_log": False},
            "key_path": {"no_log": False},
            "pattern": {},
            "command": {"type": "list", "elements": "str"},
        },
        supports_check_mode=True,
    )
    if os.geteuid():
        module.fail_json(msg="installing a driver needs root; let Ansible `become` root")
    os.environ.update(LC_ALL="C", PATH=f"{os.environ['PATH']}:/usr/sbin:/sbin")
    try:
        module.exit_json(answer=json.dumps(QUESTIONS[module.params["question"]](module)))
    except (SetupError, OSError) as error:
        module.fail_json(msg=str(error))


if __name__ == "__main__":
    main()
