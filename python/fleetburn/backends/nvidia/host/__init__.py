"""Reads what Linux knows about the host: its PCI bus, NUMA nodes and CPU cores."""
