#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: begin
short_description: Begin a run
description:
  - Fails if any host's variables were refused or the controller lacks a package. Otherwise
    it makes the run's folder.
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Uses a temporary folder.
    support: full
"""

EXAMPLES = r"""
- name: Begin a run
  fleetburn.gpu.begin:
  run_once: true
  register: run
"""
