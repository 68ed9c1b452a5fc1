"""Builds report.html, a single file that works offline."""
