"""Builds the archive of evidence about a failed host for its vendor."""
