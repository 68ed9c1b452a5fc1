"""Holds the documentation that all of the collection's internal modules share."""


class ModuleDocFragment:
    DOCUMENTATION = r"""
notes:
  - This collection's roles use it. Its options are internal, and may change in any release.
author: The fleetburn maintainers
version_added: 0.1.0
attributes:
  check_mode:
    support: full
"""
