"""Takes a fleet through a driver upgrade: baseline, canaries and batches."""
