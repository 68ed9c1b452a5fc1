DOCUMENTATION = r"""
module: scheduler
short_description: Drain a scheduler's nodes for a burn, and settle them afterwards
description: One task drains or settles the nodes of all hosts.
extends_documentation_fragment: fleetburn.gpu.internal
attributes:
  check_mode:
    description: Reads the nodes, and changes none.
options:
  step:
    description:
      - V(locate) returns the machine to which the next step must be delegated.
      - V(drain) drains all nodes and waits for their jobs.
      - V(require_drained) fails a host whose node is not drained and idle.
      - V(settle) resumes the nodes that passed, and gives the others their finding as the reason.
    type: str
    required: true
    choices: [locate, drain, require_drained, settle]
  starting:
    description: For V(locate), consider only the hosts whose job has yet to be started.
    type: bool
"""
