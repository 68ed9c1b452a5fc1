#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: report
short_description: Judge the fleet
description:
  - Judges the run's records, writes the reports, and prints a summary.
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Writes no report, and gives no host a pass.
    support: full
"""

EXAMPLES = r"""
- name: Judge the fleet
  fleetburn.gpu.report:
  run_once: true
  register: judged
"""
