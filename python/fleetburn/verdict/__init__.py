"""Turns records into findings and verdicts. Nothing here reads a file, a clock or a GPU."""
