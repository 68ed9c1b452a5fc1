#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: begin
short_description: Begin a run, or attach to one
description:
  - Decides which hosts start a burn and which rejoin one, and opens the run's folder.
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Uses a temporary folder.
    support: full
"""

EXAMPLES = r"""
- name: Begin a run, or attach to one
  fleetburn.gpu.begin:
  run_once: true
"""
