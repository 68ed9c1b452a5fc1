#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: watch
short_description: Show progress and wait
description:
  - Prints the fleet's state and new failures, sleeps until the next sweep, and returns C(done).
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Changes nothing in any mode.
    support: full
"""

EXAMPLES = r"""
- name: Show progress and wait
  fleetburn.gpu.watch:
  run_once: true
"""
