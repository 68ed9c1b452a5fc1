"""Parses values and YAML documents as users type and save them."""
