#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: wheels
short_description: Gather the wheels for hosts and a controller that have no internet
description:
  - Downloads what a folder lacks, on the machine that runs Ansible, with that machine's pip.
  - It reads the variables C(wheels_dir), C(wheels_python), C(wheels_arch), C(wheels_cuda),
    C(wheels_applications), C(wheels_controller) and C(wheels_controller_python), which
    C(docs/runtime.md) explains.
  - The one step of the playbook C(fleetburn.gpu.wheels), which runs as an action plugin.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Checks the variables, and downloads nothing.
    support: partial
"""

EXAMPLES = r"""
- name: Gather the wheels for Arm hosts
  fleetburn.gpu.wheels:
  vars:
    wheels_arch: aarch64
"""

RETURN = r"""
folder:
  description: The full path of the folder.
  returned: success
  type: str
"""
