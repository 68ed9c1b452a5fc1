#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: attend
short_description: Start or poll a host's burn
description:
  - Calls M(fleetburn.gpu.job). However the job ends, the host gets a record in the run's folder.
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Starts nothing.
    support: full
options:
  state:
    description: V(abandoned) records why no job was started.
    type: str
    required: true
    choices: [started, polled, abandoned]
  run:
    description: The result of M(fleetburn.gpu.begin).
    type: dict
    required: true
  runtime:
    description: To start, the result of M(fleetburn.gpu.runtime).
    type: dict
  start_at:
    description: To start, the time from M(fleetburn.gpu.schedule).
    type: float
  previous:
    description: To poll, this action's last result.
    type: dict
  failure:
    description: To abandon, the result of the task that failed.
    type: dict
"""

EXAMPLES = r"""
- name: Start or poll a host's burn
  fleetburn.gpu.attend:
    state: polled
    run: "{{ run }}"
    previous: "{{ job }}"
  register: job
"""
