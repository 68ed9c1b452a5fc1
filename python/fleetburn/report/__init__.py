"""Writes a run's report in each format. The subpackage `judging` produces the report."""
