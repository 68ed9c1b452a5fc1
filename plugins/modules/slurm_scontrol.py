#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: slurm_scontrol
short_description: Update Slurm's nodes, and read their states
description:
  - A step of this collection's roles. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: It only reads.
    support: full
options:
  scontrol:
    description: The command that runs scontrol.
    type: list
    elements: str
    required: true
  updates:
    description: Lines for scontrol's standard input.
    type: list
    elements: str
    default: []
  nodes:
    description: The nodes to read afterwards.
    type: list
    elements: str
    required: true
"""

EXAMPLES = r"""
- name: Read two nodes
  fleetburn.gpu.slurm_scontrol:
    scontrol: [scontrol]
    nodes: [node1, node2]
"""

RETURN = r"""
nodes:
  description: The C(state) and C(reason) of each of those nodes that Slurm knows.
  returned: success
  type: dict
refusal:
  description: The last error that the updates gave, if any.
  returned: success
  type: str
"""

from ansible.module_utils.basic import AnsibleModule

from ..module_utils.slurm_scontrol import update_and_show


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "scontrol": {"type": "list", "elements": "str", "required": True},
            "updates": {"type": "list", "elements": "str", "default": []},
            "nodes": {"type": "list", "elements": "str", "required": True},
        },
        supports_check_mode=True,
    )
    updates = [] if module.check_mode else module.params["updates"]
    answer = update_and_show(module.params["scontrol"], updates, module.params["nodes"])
    if answer.get("failed"):
        module.fail_json(msg=answer["msg"])
    module.exit_json(changed=bool(updates), **answer)


if __name__ == "__main__":
    main()
