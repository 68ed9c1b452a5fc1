#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: watch
short_description: Show progress and wait
description:
  - Prints one line about the fleet, sleeps until the next sweep, and returns C(done).
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Changes nothing in any mode.
    support: full
options:
  jobs:
    description: The name of the variable that holds each host's result of M(fleetburn.gpu.attend).
    type: str
    required: true
"""

EXAMPLES = r"""
- name: Show progress and wait
  fleetburn.gpu.watch:
    jobs: job
  run_once: true
  register: watched
"""
