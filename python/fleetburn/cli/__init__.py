"""Implements the `fleetburn` command."""
