"""Compares each GPU with its own earlier burn. docs/baselines.md explains how."""
