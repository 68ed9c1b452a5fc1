"""Simulates the GPUs, their sensors and the clock. All other code runs as it does on hardware."""
