#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: launch
short_description: Start a host's burn
description:
  - Calls M(fleetburn.gpu.job), for a host that has no burn to rejoin.
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Starts nothing.
    support: full
options:
  runtime:
    description: The result of M(fleetburn.gpu.runtime).
    type: dict
    required: true
  schedule:
    description: The result of M(fleetburn.gpu.schedule).
    type: dict
    required: true
"""

EXAMPLES = r"""
- name: Start a host's burn
  fleetburn.gpu.launch:
    runtime: "{{ runtime }}"
    schedule: "{{ schedule }}"
"""
