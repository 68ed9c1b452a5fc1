"""Wraps the operating system: files, CPU affinity, boot IDs and child interpreters."""
