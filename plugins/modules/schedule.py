#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: schedule
short_description: Choose the start time
description:
  - Returns C(start_at), late enough for every host's job to have been started, and the ramp.
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Changes nothing in any mode.
    support: full
"""

EXAMPLES = r"""
- name: Choose the start time
  fleetburn.gpu.schedule:
  run_once: true
  register: schedule
"""
