"""Injects faults into a GPU's memory, to prove that the stages catch and locate them."""
