DOCUMENTATION = r"""
module: report
short_description: Judge the fleet, or pack a failed host's bundle
description: It takes the steps of the role C(fleetburn.gpu.burnin_report).
extends_documentation_fragment: fleetburn.gpu.internal
attributes:
  check_mode:
    description: Counts the hosts that are ready, and saves nothing.
options:
  step:
    description:
      - V(judge) writes and prints the report, and leaves each host's result in a file.
      - V(bundle) packs a failed host's evidence. If it cannot, it only warns.
    type: str
    required: true
    choices: [judge, bundle]
"""
