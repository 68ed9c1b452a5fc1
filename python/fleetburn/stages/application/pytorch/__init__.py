"""A program that trains one of five models, in an interpreter of its own that has only PyTorch.

`messages` is all that the rest of fleetburn may import: the other modules need PyTorch.
"""
