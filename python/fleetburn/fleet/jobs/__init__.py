"""Starts, polls and collects the detached burn, or job, of each host."""
