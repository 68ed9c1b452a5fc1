"""Reads a GPU's identity, sensors and health through NVML."""
