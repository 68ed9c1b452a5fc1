"""Holds the rules on results, health and configuration, one family of findings in each file."""
