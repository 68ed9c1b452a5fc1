"""Burn in GPU fleets. The public API is `fleetburn.api`; every other module is internal."""

__version__ = "0.1.0"
