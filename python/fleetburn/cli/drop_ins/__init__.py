"""Implements commands that run fleetburn with the flags and the output of other burn-in tools."""
