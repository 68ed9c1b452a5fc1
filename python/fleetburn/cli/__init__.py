"""The `fleetburn` command."""
