#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: status
short_description: Show how the burn stands
description:
  - Prints what M(fleetburn.gpu.look) found.
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Changes nothing in any mode.
    support: full
"""

EXAMPLES = r"""
- name: Show how the burn stands
  fleetburn.gpu.status:
  run_once: true
"""
