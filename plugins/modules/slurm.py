#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: slurm
short_description: Drain Slurm's nodes before a burn, and resume those that pass
description:
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: It reads the nodes' states, and neither changes them nor waits.
    support: full
options:
  step:
    description:
      - V(ask) and V(tell) note a host's node, before and after its burn.
      - V(gather) collects these notes, and returns the C(host) on which scontrol runs.
      - V(drain) and V(settle) act on all nodes, and are delegated to that host.
      - V(admit) fails a host that must not be burned.
    type: str
    choices: [ask, tell, gather, drain, settle, admit]
    required: true
  run:
    description: The result of M(fleetburn.gpu.begin).
    type: dict
    required: true
  notes:
    description: For V(gather), the name of the variable that holds each host's note.
    type: str
  gathered:
    description: For the steps after V(gather), its result.
    type: dict
"""

EXAMPLES = r"""
- name: Ask for the node
  fleetburn.gpu.slurm:
    step: ask
    run: "{{ run }}"
  register: note
"""
