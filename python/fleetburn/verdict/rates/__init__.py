"""Compares each GPU's rates with those of its peers, and with known or declared rates."""
