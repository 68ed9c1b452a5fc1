#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: prerequisites
short_description: Look for what the application stages need and the role does not install
description:
  - Fails with all that the host lacks. It changes nothing, and starts no application.
  - A step of the role C(fleetburn.gpu.burnin_runtime) in check mode, whose action plugin sets the
    options.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: It only looks.
    support: full
options:
  sought:
    description: The files, programs and Python packages that the host must have.
    type: list
    elements: dict
    required: true
"""

EXAMPLES = r"""
- name: See whether the site's GROMACS is there
  fleetburn.gpu.runtime:
  check_mode: true
  vars:
    burnin_stages: GMS
    burnin_runtime_gromacs: /opt/gromacs/bin/gmx
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.prerequisite import Prerequisite
from ..module_utils.state_dir import use_own_home


def main() -> None:
    use_own_home()
    module = AnsibleModule(
        argument_spec={"sought": {"type": "list", "elements": "dict", "required": True}},
        supports_check_mode=True,
    )
    complaints = [Prerequisite(**each).complaint() for each in module.params["sought"]]
    if any(complaints):
        module.fail_json(msg="; ".join(filter(None, complaints)), problem="not_run")
    module.exit_json(changed=False)


if __name__ == "__main__":
    main()
