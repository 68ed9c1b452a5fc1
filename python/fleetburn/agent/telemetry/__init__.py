"""Samples each GPU's sensors and counters, and sums them up for the record."""
