#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: review
short_description: Refuse wrong variables
description:
  - Fails if any host's variables were refused, or the controller lacks a package.
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Changes nothing in any mode.
    support: full
"""

EXAMPLES = r"""
- name: Refuse wrong variables
  fleetburn.gpu.review:
  run_once: true
"""
