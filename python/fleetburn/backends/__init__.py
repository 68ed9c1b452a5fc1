"""Defines the interfaces to a GPU, and implements them twice: `nvidia` and `simulated`."""
