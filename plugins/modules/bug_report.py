#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: bug_report
short_description: Run nvidia-bug-report.sh with a deadline
description:
  - Returns what the script wrote, or why it wrote nothing. The script needs root.
  - A step of this collection's roles. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: It is skipped.
    support: none
options:
  python:
    description: The interpreter, as returned by M(fleetburn.gpu.runtime).
    type: path
    required: true
  library:
    description: The library's archive, as returned by M(fleetburn.gpu.runtime).
    type: path
    required: true
  timeout:
    description: Seconds after which the script is stopped.
    type: float
    required: true
"""

EXAMPLES = r"""
- name: Collect NVIDIA's bug report
  fleetburn.gpu.bug_report:
    python: "{{ runtime.python }}"
    library: "{{ runtime.library }}"
    timeout: 120
"""

RETURN = r"""
report:
  description: JSON text whose layout is internal.
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "python": {"type": "path", "required": True},
            "library": {"type": "path", "required": True},
            "timeout": {"type": "float", "required": True},
        }
    )
    params = module.params
    command = [params["python"], params["library"], "bug_report", str(params["timeout"])]
    _, report, _ = module.run_command(command, check_rc=True, expand_user_and_vars=False)
    module.exit_json(changed=False, report=report)


if __name__ == "__main__":
    main()
