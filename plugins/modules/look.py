#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: look
short_description: Look for a host's latest burn
description:
  - Calls M(fleetburn.gpu.job). A host that does not answer does not fail.
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Stops nothing.
    support: full
"""

EXAMPLES = r"""
- name: Look for a host's latest burn
  fleetburn.gpu.look:
"""
