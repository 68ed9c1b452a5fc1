"""Probes: short measurements of what a driver can make slower. One file a probe."""
