DOCUMENTATION = r"""
module: wheels
short_description: Gather the wheels for hosts and a controller that have no internet
description:
  - Downloads the wheels that a folder lacks, with the pip of the machine that runs Ansible.
  - It reads the variables C(wheels_dir), C(wheels_python), C(wheels_arch), C(wheels_cuda),
    C(wheels_applications), C(wheels_controller) and C(wheels_controller_python), which
    C(docs/runtime.md) explains.
  - It is the only task of the playbook C(fleetburn.gpu.wheels), and runs as an action plugin.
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
