"""Small helpers for the operating system: files, CPUs, boot IDs and child interpreters."""
