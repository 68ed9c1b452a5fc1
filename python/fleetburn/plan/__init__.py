"""Builds a plan, and the limits to judge it by, from a user's options and files."""
