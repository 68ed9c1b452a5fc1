"""The interfaces to a GPU, and their two implementations: `nvidia` and `simulated`."""
