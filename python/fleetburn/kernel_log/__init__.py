"""Finds GPU events in the text of the kernel log. It does no I/O."""
