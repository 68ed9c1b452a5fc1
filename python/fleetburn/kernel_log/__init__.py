"""Reads what the kernel says of GPUs, from lines of text. It does no I/O."""
