"""Gives the later plays of driver_upgrade their hosts, which only the earlier ones can know."""

DOCUMENTATION = r"""
name: upgrade_turn
short_description: Return the hosts or the batches of a driver upgrade
description:
  - For the C(hosts) and C(serial) of the playbook driver_upgrade. It is internal.
author: The fleetburn maintainers
version_added: 0.1.0
options:
  _terms:
    description:
      - V(baseline) for the hosts that need a baseline.
      - V(batches) for those to upgrade, in their order, and V(sizes) for the size of each batch.
    required: true
"""

EXAMPLES = r"""
- name: Take a baseline
  hosts: "{{ query('fleetburn.gpu.upgrade_turn', 'baseline') }}"
  tasks: []
"""

RETURN = r"""
_raw:
  description: Host patterns, or sizes.
  type: list
"""

from typing import Any

from ansible import context
from ansible.plugins.lookup import LookupBase

from ...python.fleetburn.fleet.upgrade.progress import read_agenda, scratch
from ...python.fleetburn.report.failed_hosts import host_pattern

_NO_HOST = "!all"  # Ansible refuses an empty list


class LookupModule(LookupBase):  # type: ignore[misc]
    def run(self, terms: list[Any], variables: Any = None, **kwargs: Any) -> list[Any]:
        agenda = read_agenda(scratch())
        batches = agenda.batches if agenda and not context.CLIARGS.get("check") else ()
        if terms[0] == "sizes":
            return [len(batch) for batch in batches] or [1]
        if terms[0] == "baseline":
            batches = (agenda.without_baseline,) if agenda else ()
        return [host_pattern(host) for batch in batches for host in batch] or [_NO_HOST]
