#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: attend
short_description: Follow a host's burn
description:
  - Calls M(fleetburn.gpu.job). However the job ends, the host gets a record in the run's folder.
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: There is no job to follow.
    support: full
options:
  state:
    description:
      - V(polled) brings the job's progress or record home.
      - V(abandoned) records why no job was started.
      - V(reported) notes that the job needs no other report.
      - V(left) fails unless the job is burning well.
    type: str
    required: true
    choices: [polled, abandoned, reported, left]
  failure:
    description: To abandon, the result of the task that failed.
    type: dict
"""

EXAMPLES = r"""
- name: Follow a host's burn
  fleetburn.gpu.attend:
    state: polled
"""
