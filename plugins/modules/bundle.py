#!/usr/bin/python
from __future__ import annotations

DOCUMENTATION = r"""
module: bundle
short_description: Pack a failed host's evidence for its vendor
description:
  - Calls M(fleetburn.gpu.bug_report), and writes C(bundles/HOST.tar.gz) in the run's folder.
  - A step of this collection's roles, which runs as an action plugin. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Runs and writes nothing.
    support: full
options:
  result_file:
    description: Where M(fleetburn.gpu.report) left this host's result.
    type: path
    required: true
"""

EXAMPLES = r"""
- name: Pack the evidence
  fleetburn.gpu.bundle:
    result_file: "{{ result_file }}"
"""
