"""The CPU's side of the checks: number formats, digests and references. NumPy only."""
