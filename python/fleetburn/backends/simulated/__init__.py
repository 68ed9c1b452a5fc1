"""Stands in for the GPUs, their sensors and the clock, and for nothing else."""
