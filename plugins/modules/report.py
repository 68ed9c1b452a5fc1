DOCUMENTATION = r"""
module: report
short_description: Judge the fleet, or pack a failed host's bundle
description:
  - An action plugin for this collection's roles. Its options are internal.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    description: Counts the hosts that are ready, and saves nothing.
    support: full
options:
  step:
    description:
      - V(judge) writes and prints the report, and leaves each host's result in a file.
      - V(bundle) packs a failed host's evidence. If it cannot, it only warns.
    type: str
    required: true
    choices: [judge, bundle]
"""
