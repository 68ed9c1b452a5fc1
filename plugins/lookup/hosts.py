"""Refuses a play with no hosts, which Ansible would call a success."""

DOCUMENTATION = r"""
name: hosts
short_description: Return a host pattern, or fail if it matches no host
description:
  - Use it in a play's C(hosts). A check in a separate play would be skipped under C(--limit).
author: The fleetburn maintainers
version_added: 0.1.0
options:
  _terms:
    description: A host pattern, or a list of them.
    required: true
"""

EXAMPLES = r"""
- name: Fail rather than do nothing
  hosts: "{{ lookup('fleetburn.gpu.hosts', 'gpu_nodes') }}"
  tasks: []
"""

RETURN = r"""
_raw:
  description: The pattern, unchanged.
  type: list
"""

from typing import Any

from ansible import context
from ansible.errors import AnsibleError
from ansible.inventory.manager import InventoryManager
from ansible.plugins.lookup import LookupBase


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: Any = None, **kwargs: Any) -> list[Any]:
        inventory = InventoryManager(self._loader, parse=False)
        for group, hosts in variables["groups"].items():
            inventory.add_group(group)
            for host in hosts:
                inventory.add_host(host, group=group)
        limit = variables.get("ansible_limit")
        inventory.subset(limit)
        if not inventory.get_hosts(terms[0]) and not context.CLIARGS.get("syntax"):
            within = f" within --limit {limit}" if limit else ""
            raise AnsibleError(
                f"no host matches '{terms[0]}'{within}, so nothing was burned; "
                "check the inventory given with -i, and burnin_hosts"
            )
        return terms
