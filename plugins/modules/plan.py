#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: plan
short_description: Check a host's variables
description:
  - Turns the C(burnin_*) variables into C(settings), or else a C(refusal).
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Changes nothing in any mode.
    support: full
"""

EXAMPLES = r"""
- name: Check a host's variables
  fleetburn.gpu.plan:
  register: __burnin_planned
"""
